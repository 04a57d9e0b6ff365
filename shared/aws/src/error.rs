//! Errors that say what failed and never quote an item, a message or a secret.

use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_smithy_runtime_api::client::result::DispatchFailure;
use aws_types::request_id::RequestId;
use hookspan_core::ports::PortError;
use hookspan_core::settings::SettingError;

/// Why a function cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Setting(#[from] SettingError),
    #[error("{0} is not set")]
    Missing(&'static str),
    #[error("the HTTP client could not be built: {0}")]
    Client(String),
}

impl StartError {
    pub(crate) fn client(error: impl ToString) -> Self {
        Self::Client(error.to_string())
    }
}

/// As the three services spell it, in errors, batch entries and a transaction's reasons.
const THROTTLING: [&str; 6] = [
    "ProvisionedThroughputExceeded",
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "RequestThrottled",
    "ThrottlingError",
    "ThrottlingException",
];

pub(crate) fn is_throttling(code: &str) -> bool {
    THROTTLING.contains(&code)
}

pub(crate) fn refused(operation: &str, code: &str) -> PortError {
    by_code(code, format!("{operation}: {code}"))
}

/// Keeps the error's code and AWS's request id. Its message is dropped, since it may quote the request.
pub(crate) fn failed<E: ProvideErrorMetadata>(operation: &str, error: &SdkError<E>) -> PortError {
    let cause = match error {
        SdkError::ServiceError(refusal) => {
            let code = error.code().unwrap_or("an error with no code");
            let status = refusal.raw().status().as_u16();
            let request = error.request_id().unwrap_or("unknown");
            return by_code(code, format!("{operation}: {code} (HTTP {status}, AWS request {request})"));
        }
        SdkError::TimeoutError(_) => "timed out".into(),
        SdkError::DispatchFailure(failure) => format!("no answer: {}", root_cause(failure)),
        SdkError::ResponseError(_) => "the reply could not be read".into(),
        _ => "the request could not be built".into(),
    };
    PortError::Unavailable(format!("{operation}: {cause}"))
}

fn by_code(code: &str, text: String) -> PortError {
    if is_throttling(code) { PortError::Throttled(text) } else { PortError::Unavailable(text) }
}

/// The words of the socket or the TLS library.
fn root_cause(failure: &DispatchFailure) -> String {
    let first = failure.as_connector_error().map(|error| error as &dyn std::error::Error);
    std::iter::successors(first, |error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}
