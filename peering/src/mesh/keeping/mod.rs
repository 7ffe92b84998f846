//! Looks at how safely the federation as a whole keeps the archive. Nothing else in the mesh depends on it.

pub(crate) mod coverage;
