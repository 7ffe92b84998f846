//! What the operator chose, as far as peering needs it. Fields are named as in `compeer.toml`.

pub(crate) mod curation;
pub(crate) mod endpoint;
pub(crate) mod gate;
pub(crate) mod in_force;
pub(crate) mod live;
pub(crate) mod mesh;
pub(crate) mod peer;
pub(crate) mod reading;
pub(crate) mod values;
