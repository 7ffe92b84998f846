//! `compeer sim`: runs scenarios in the simulator, and prints what comes out.

pub(crate) mod command;
mod loading;
mod single;
mod study;
