//! Runs each minute, and queues whatever is due, overdue or lost.

use hookspan_aws::lambda::{Function, deadline};
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::{Value, json};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let function = &Function::start();
    lambda_runtime::run(service_fn(|LambdaEvent::<Value> { context, .. }| async move {
        let sweep = async {
            let swept = function.engine.sweep(deadline(&context)).await;
            let failing =
                swept.as_ref().ok().map(|swept| ("failing_projects", swept.failing_projects as u64));
            (swept, failing)
        };
        let swept = function.measured_invocation(&context, sweep).await?;
        Ok::<_, Error>(json!({ "handled": swept.handled, "finished": swept.finished }))
    }))
    .await
}
