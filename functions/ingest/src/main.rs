//! The publish routes. This function's role cannot read signing secrets.

use hookspan_aws::lambda::Function;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda_http::Error> {
    let function = Function::start().await;
    function.serve(hookspan_http::publish_router(function.engine.clone())).await
}
