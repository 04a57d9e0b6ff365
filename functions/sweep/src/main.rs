//! Runs each minute, and queues whatever is due, overdue or lost.

use hookspan_aws::lambda::{Function, deadline};
use hookspan_core::Share;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let function = &Function::start();
    lambda_runtime::run(service_fn(|LambdaEvent::<Share> { payload: share, context }| async move {
        let sweep = async {
            let swept = function.engine.sweep(share, deadline(&context)).await;
            let failing = swept.as_ref().ok().and_then(|swept| swept.failing_projects);
            (swept, failing.map(|count| ("failing_projects", count as u64)))
        };
        let swept = function.measured_invocation(&context, sweep).await?;
        Ok::<_, Error>(json!({ "handled": swept.handled, "finished": swept.finished }))
    }))
    .await
}
