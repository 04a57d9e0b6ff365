//! Signs, sends and reschedules what is on the deliveries and retries queues.

use hookspan_aws::lambda::{Function, SqsEvent, deadline};
// Cargo.toml says why this is a dependency.
use hookspan_http as _;
use lambda_runtime::{Error, LambdaEvent, service_fn};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let function = &Function::start_with_sender().await;
    lambda_runtime::run(service_fn(|LambdaEvent::<SqsEvent> { payload, context }| async move {
        let deadline = deadline(&context);
        let batch =
            function.work_batch(payload, |messages| function.engine.worker.handle_batch(messages, deadline));
        Ok::<_, Error>(function.invocation(&context, batch).await)
    }))
    .await
}
