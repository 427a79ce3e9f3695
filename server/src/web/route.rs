//! A route cannot be made without its class, its policy and who may call it.

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, MethodRouter, on};
use weir_model::Action;

use super::Web;
use super::describe::{Described, Operation};
use crate::limits::{Budget, RECEIVE_POLICY};

pub const CIRCUIT: &str = "/_circuit";
const SMALL_BODY: usize = 64 * 1024;
const PAYLOAD_BODY: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Exempt,
    Hub,
    Browser,
    Api,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Receive,
    Window(Budget),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Public,
    Agent,
    /// Someone whose role allows this: by cookie, or outside the browser class by an API token too.
    Operator(Action),
    /// Someone signed in, even if they still owe the second factor that an Owner requires.
    Enrolling,
    /// The holder of an MCP token. Each tool checks the role.
    Assistant,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub class: Class,
    pub method: Method,
    pub path: &'static str,
    pub policy: Option<Policy>,
    pub access: Access,
    pub max_body: usize,
    /// Whether it needs the session layer even without a cookie.
    pub signs_in: bool,
}

type Describe = fn(&mut Operation<'_>);

pub struct Route {
    pub rule: Rule,
    pub handler: MethodRouter<Web>,
    /// A summary, and what the handler's signature says, for the OpenAPI document.
    pub documentation: Option<(&'static str, Describe)>,
}

impl Policy {
    pub fn name(self) -> &'static str {
        match self {
            Self::Receive => RECEIVE_POLICY,
            Self::Window(budget) => budget.name(),
        }
    }
}

impl Rule {
    /// Whether a person reads the answer, and so should get a page or a redirect instead of JSON.
    pub fn is_page(&self) -> bool {
        self.class == Class::Browser && self.path != CIRCUIT
    }
}

impl Route {
    pub fn new<T: 'static>(
        class: Class,
        method: Method,
        path: &'static str,
        policy: Option<Policy>,
        access: Access,
        handler: impl Handler<T, Web>,
    ) -> Self {
        let handler = on(MethodFilter::try_from(method.clone()).unwrap_or(MethodFilter::GET), handler);
        let max_body = if method == Method::GET { 0 } else { SMALL_BODY };
        Self {
            rule: Rule { class, method, path, policy, access, max_body, signs_in: false },
            handler,
            documentation: None,
        }
    }

    pub fn carrying_a_payload(mut self) -> Self {
        self.rule.max_body = PAYLOAD_BODY;
        self
    }

    pub fn signing_in(mut self) -> Self {
        self.rule.signs_in = true;
        self
    }
}

pub fn exempt<T: 'static>(path: &'static str, handler: impl Handler<T, Web>) -> Route {
    Route::new(Class::Exempt, Method::GET, path, None, Access::Public, handler)
}

pub fn hub<T: 'static>(path: &'static str, access: Access, handler: impl Handler<T, Web>) -> Route {
    Route::new(Class::Hub, Method::GET, path, None, access, handler)
}

pub fn page<T: 'static>(
    method: Method,
    path: &'static str,
    policy: Option<Policy>,
    access: Access,
    handler: impl Handler<T, Web>,
) -> Route {
    Route::new(Class::Browser, method, path, policy, access, handler)
}

pub fn api<T: 'static, A, H: Handler<T, Web> + Described<A>>(
    method: Method,
    path: &'static str,
    policy: Option<Policy>,
    access: Access,
    handler: H,
    summary: &'static str,
) -> Route {
    Route {
        documentation: Some((summary, H::describe)),
        ..Route::new(Class::Api, method, path, policy, access, handler)
    }
}
