//! Signs, sends and reschedules what is on the deliveries and retries queues.

use hookspan_aws::lambda::{Function, SqsEvent, deadline};
use lambda_runtime::{Error, LambdaEvent, service_fn};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let function = &Function::start_with_sender();
    lambda_runtime::run(service_fn(|LambdaEvent::<SqsEvent> { payload, context }| async move {
        let deadline = deadline(&context);
        let batch =
            function.work_batch(payload, |messages| function.engine.dispatch_batch(messages, deadline));
        Ok::<_, Error>(function.invocation(&context, batch).await)
    }))
    .await
}
