//! What holds for every request.

use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use futures::future::BoxFuture;
use hookspan_core::Engine;
use hookspan_model::Error;

use crate::reply::Refusal;

pub async fn guard(State(engine): State<Engine>, request: Request, next: Next) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let response = if method.is_safe() {
        next.run(request).await
    } else if uri.path().starts_with("/v1/") && uri.query().is_some_and(|query| !query.is_empty()) {
        // Ignoring `?dry_run=true` would do what the caller meant only to try.
        Refusal(Error::invalid("query", "this route takes none; put its fields in the JSON body"))
            .into_response()
    } else {
        SeenThrough(Some(next.run(request).boxed())).await
    };
    if let Some(error) = response.extensions().get::<Error>().filter(|error| error.is_ours()) {
        // The path holds the ids. The query is left out, since a portal link's holds its token.
        let _request = tracing::error_span!("request", %method, path = uri.path()).entered();
        engine.process.report("answer a request", error);
    }
    response
}

/// A change runs to its end even if the client hangs up, which would otherwise stop it between two writes.
struct SeenThrough(Option<BoxFuture<'static, Response>>);

impl Future for SeenThrough {
    type Output = Response;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Response> {
        let Some(mut change) = self.0.take() else { return Poll::Pending };
        let polled = change.poll_unpin(context);
        self.0 = polled.is_pending().then_some(change);
        polled
    }
}

impl Drop for SeenThrough {
    fn drop(&mut self) {
        if let Some(change) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(change);
        }
    }
}
