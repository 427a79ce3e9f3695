//! What a route declares about itself.

use std::fmt;

use axum::http::Method;
use weir_model::Action;

use super::probes;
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
    /// Whether its response can hold payloads or long lists, and so must reserve its memory.
    pub has_large_response: bool,
    /// `None` unless a circuit may watch it.
    pub liveness: Option<Liveness>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Exempt,
    Hub,
    Browser,
    Api,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

    /// For a path that ends in a file's name and matches no route.
    pub fn unknown_file() -> &'static Self {
        static FILE: Rule = unmatched(Class::Exempt);
        &FILE
    }

    pub fn is_probe(&self) -> bool {
        self.class == Class::Exempt && probes::PATHS.contains(&self.path)
    }

    /// Whether a person reads the answer, and so should get a page or a redirect instead of JSON.
    pub fn is_page(&self) -> bool {
        self.class == Class::Browser && self.path != CIRCUIT
    }

    pub fn is_form_for_users(&self) -> bool {
        self.is_page() && self.max_body > 0 && self.access != Access::Public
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
        has_large_response: false,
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

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Exempt => "exempt",
            Self::Hub => "hub",
            Self::Browser => "browser",
            Self::Api => "api",
        })
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Public => f.write_str("anyone"),
            Self::Agent => f.write_str("agent"),
            Self::Operator(action) => action.role().fmt(f),
            Self::Enrolling => weir_model::Role::Member.fmt(f),
            Self::Assistant => f.write_str("assistant"),
        }
    }
}
