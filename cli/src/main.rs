//! Sends signed webhooks: the server and its command line.

fn main() {}
