//! Every route, and the portal.

use hookspan_aws::lambda::Function;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda_http::Error> {
    let function = Function::start_with_sender().await;
    function.serve(hookspan_http::router(function.engine.clone())).await
}
