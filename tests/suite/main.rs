//! Drives real routes against a real database: SQLite, or the PostgreSQL server at `WEIR_TEST_POSTGRES`.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod harness;

mod accounts;
mod admin;
mod agent_api;
mod agent_keys;
mod bad_input;
mod batches;
mod circuits;
mod classification;
mod clock_steps;
mod cloudevents;
mod commits;
mod edge;
mod fair_polls;
mod fuzz;
mod groups;
mod health;
mod hub;
mod jobs;
mod layout;
mod leases;
mod life_cycle_model;
mod limits;
mod lists;
mod mcp;
mod odd_input;
mod pages;
mod patterns;
mod races;
mod recovery;
mod regrouping;
mod repeated_forms;
mod routes;
mod sdk;
mod search;
mod search_syntax;
mod settings;
mod sign_in;
mod single_sign_on;
mod sqlite_files;
mod stale_forms;
mod subscriptions;
mod upgrade;
