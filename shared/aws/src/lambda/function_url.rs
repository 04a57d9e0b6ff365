//! Serving a router behind a Function URL.

use axum::Router;
use http::Uri;
use lambda_http::tower::ServiceExt;
use lambda_http::{Error, Request, RequestExt, service_fn};

use super::Function;

impl Function {
    pub async fn serve(&self, router: Router) -> Result<(), Error> {
        lambda_http::run(service_fn(|request: Request| async {
            let context = request.lambda_context();
            self.invocation(&context, router.clone().oneshot(with_path_as_sent(request))).await
        }))
        .await
    }
}

/// `lambda_http` resolves `.` and `..` in a path, which would make `DELETE …/endpoints/..` delete the project.
fn with_path_as_sent(mut request: Request) -> Request {
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    let mut parts = request.uri().clone().into_parts();
    // A path that no URI can hold names no route.
    let path = format!("{}{query}", request.raw_http_path()).parse().or_else(|_| "/%00".parse());
    parts.path_and_query = path.ok();
    *request.uri_mut() = Uri::from_parts(parts).unwrap_or_default();
    request
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn request(path: &str, query: &str, body: &str, is_base64: bool) -> Request {
        let event = json!({
            "version": "2.0",
            "routeKey": "$default",
            "rawPath": path,
            "rawQueryString": query,
            "headers": { "host": "abc.lambda-url.us-east-1.on.aws", "idempotency-key": "a, b" },
            "requestContext": { "stage": "$default", "timeEpoch": 0, "http": { "method": "POST" } },
            "body": body,
            "isBase64Encoded": is_base64,
        });
        with_path_as_sent(lambda_http::request::from_str(&event.to_string()).unwrap())
    }

    #[test]
    fn paths_and_queries_are_as_sent() {
        for path in ["/", "/v1/projects/a/endpoints/..", "/v1/projects/%2e%2e/x", "/v1/./a%2Fb", "//a"] {
            let request = request(path, "tag=a,b&tag=c%20d", "", false);
            assert_eq!(request.uri().path(), path);
            assert_eq!(request.uri().query(), Some("tag=a,b&tag=c%20d"));
            assert_eq!(request.uri().scheme_str(), Some("https"));
        }
    }

    #[test]
    fn a_header_is_not_split_at_its_commas() {
        let request = request("/", "", "", false);
        assert_eq!(request.headers().get_all("idempotency-key").iter().collect::<Vec<_>>(), ["a, b"]);
    }

    #[test]
    fn bodies_are_as_sent() {
        let body = "\u{feff}{\"z\":1.10,\r\n\"a\":\"\u{ffff}\\u00e9\"}";
        assert_eq!(request("/", "", body, false).body().as_ref(), body.as_bytes());
        assert_eq!(request("/", "", "/wB7", true).body().as_ref(), b"\xff\0{");
    }
}
