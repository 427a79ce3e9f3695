//! What a route declares about itself.

use axum::http::Method;
use weir_model::Action;

use crate::limits::{Budget, RECEIVE_POLICY};

pub const CIRCUIT: &str = "/_circuit";

#[derive(Clone, Debug)]
pub struct Rule {
    pub class: Class,
    pub method: Method,
    pub path: &'static str,
    pub policy: Option<Policy>,
    pub access: Access,
    /// 0 for a route that reads no body.
    pub max_body: usize,
    /// `None` unless a circuit may watch it.
    pub liveness: Option<Liveness>,
}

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

/// When a watched page is rendered again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Never,
    OnCommit,
    /// For what is in memory, and announces nothing.
    EverySecond,
}

impl Rule {
    /// For a request that no route takes. It is never exempt, and its body is never read.
    pub fn unmatched(path: &str) -> &'static Self {
        static API: Rule = unmatched(Class::Api);
        static HUB: Rule = unmatched(Class::Hub);
        static PAGE: Rule = unmatched(Class::Browser);
        match path.split('/').nth(1) {
            Some("api" | "mcp" | "metrics") => &API,
            Some("hubs") => &HUB,
            _ => &PAGE,
        }
    }

    /// Whether a person reads the answer, and so should get a page or a redirect instead of JSON.
    pub fn is_page(&self) -> bool {
        self.class == Class::Browser && self.path != CIRCUIT
    }

    pub fn is_form_for_users(&self) -> bool {
        self.is_page() && self.max_body > 0 && self.access != Access::Public
    }

    pub fn reads_cookie(&self) -> bool {
        self.class == Class::Browser || matches!(self.access, Access::Operator(_))
    }
}

const fn unmatched(class: Class) -> Rule {
    Rule {
        class,
        method: Method::GET,
        path: "unmatched",
        policy: None,
        access: Access::Public,
        max_body: 0,
        liveness: None,
    }
}

impl Policy {
    pub fn name(self) -> &'static str {
        match self {
            Self::Receive => RECEIVE_POLICY,
            Self::Window(budget) => budget.name(),
        }
    }
}
