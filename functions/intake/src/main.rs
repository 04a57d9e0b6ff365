//! Publishes the events that producers put on the intake queue.

use hookspan_aws::lambda::{Function, SqsEvent};
// Cargo.toml says why this is a dependency.
use hookspan_http as _;
use lambda_runtime::{Error, LambdaEvent, service_fn};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let function = &Function::start().await;
    lambda_runtime::run(service_fn(|LambdaEvent::<SqsEvent> { payload, context }| async move {
        let batch = function.intake_batch(payload, |messages| function.engine.publishing.intake(messages));
        Ok::<_, Error>(function.invocation(&context, batch).await)
    }))
    .await
}
