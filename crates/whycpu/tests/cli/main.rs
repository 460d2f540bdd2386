//! Tests of the whycpu binary, one module a topic.

mod output;
mod support;
