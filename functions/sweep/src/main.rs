//! Runs each minute, and queues whatever is due, overdue or lost.

use hookspan_aws::lambda::{Function, deadline};
use hookspan_core::{Parts, Share};
// Cargo.toml says why this is a dependency.
use hookspan_http as _;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let function = &Function::start().await;
    lambda_runtime::run(service_fn(|LambdaEvent::<Share> { payload: share, context }| async move {
        let sweep = async {
            let Parts { sweep, process, .. } = &*function.engine;
            let swept = sweep.run(share, deadline(&context)).await;
            // The first share counts for all.
            let failing = match (share.share, &swept) {
                (0, Ok(_)) => process.tolerate("count failing projects", sweep.failing_projects().await),
                _ => None,
            };
            (swept, failing.map(|count| ("failing_projects", count as u64)))
        };
        let swept = function.measured_invocation(&context, sweep).await?;
        Ok::<_, Error>(json!({ "handled": swept.handled, "finished": swept.finished }))
    }))
    .await
}
