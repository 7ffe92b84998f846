//! Scenarios: the TOML files that say what is to be simulated. `docs/simulating.md` explains each key.

mod built_in;
mod drawing;
mod reading;
mod sections;
mod setting;
mod validation;
pub(crate) mod values;

pub use built_in::{BUILT_IN, DISPUTES, KEEPING, RANDOM, built_in};
pub use drawing::{RealFederation, RealMember, RealShard};
pub(crate) use sections::{Burst, Coup, Defect, Keeping, Kind, Lie, Network, Outage, Topology, WrongClock};
pub use sections::{Scenario, Strategy};
pub use setting::{Setting, Variation};
