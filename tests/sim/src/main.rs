//! A deterministic fault simulator for the engine.

fn main() {}
