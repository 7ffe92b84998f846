//! The built program, as its users run it: real processes, sockets and disks.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod archiving;
mod bad_members;
mod bad_senders;
mod client;
mod commands;
mod crashes;
mod editions;
mod exporting;
mod federation;
mod formats;
mod gateway;
mod harness;
mod http;
mod imap;
mod intruder;
mod member_clocks;
mod mesh;
mod mock;
mod outfeeds;
mod posting;
mod products;
mod provider;
mod pull_faults;
mod pulling;
mod purging;
mod reader;
mod relaying;
mod searching;
mod security;
mod simulator;
mod subscribers;
mod transit;
mod unattended;
mod web;
mod web_access;
