//! Ordinary code on which a careless checker is wrong.

mod first_example;
mod looks_safe;
mod looks_unsafe;
