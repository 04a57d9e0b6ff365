//! The sender of a function that never calls a receiver, and so starts without a resolver or its clients.

use async_trait::async_trait;
use hookspan_core::ports::{Destination, Reply, Request, Sender};

const REFUSAL: &str = "this function makes no requests to receivers";

pub struct NoSender;

#[async_trait]
impl Sender for NoSender {
    async fn vet(&self, _: &Destination) -> Result<(), String> {
        Err(REFUSAL.into())
    }

    async fn send(&self, _: Request) -> Reply {
        Reply::NotSent(REFUSAL.into())
    }
}
