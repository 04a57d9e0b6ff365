//! The OpenAPI document, made from the routes themselves.

use std::sync::LazyLock;

use axum::http::StatusCode;
use hookspan_api::Problem;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, RefOr, Required, ResponseBuilder};
use utoipa::{OpenApi, PartialSchema};

use crate::routes;

#[derive(OpenApi)]
#[openapi(
    info(title = "Hookspan", description = "Sends signed webhooks to your customers."),
    components(schemas(Problem, hookspan_api::Health, hookspan_api::Status))
)]
struct Base;

pub static DOCUMENT: LazyLock<String> = LazyLock::new(|| {
    let mut document = Base::openapi().merge_from(routes::all().into_openapi());
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("key", bearer);
    for (path, item) in &mut document.paths.paths {
        let operations = [&mut item.get, &mut item.put, &mut item.post, &mut item.patch, &mut item.delete];
        operations.into_iter().flatten().for_each(|operation| complete(path, operation));
    }
    document.to_pretty_json().expect("the document serialises") + "\n"
});

/// Adds what all operations share, so that no route has to say it.
fn complete(path: &str, operation: &mut Operation) {
    let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = names.map(|name| {
        let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path);
        parameter.required(Required::True).schema(Some(String::schema())).build()
    });
    let parameters: Vec<_> =
        in_path.map(Into::into).chain(operation.parameters.take().into_iter().flatten()).collect();
    operation.parameters = (!parameters.is_empty()).then_some(parameters);
    // OpenAPI 3.1 requires a description of each response.
    for (status, response) in &mut operation.responses.responses {
        if let (Ok(status), RefOr::T(response)) = (status.parse::<StatusCode>(), response)
            && response.description.is_empty()
        {
            response.description = status.canonical_reason().unwrap_or_default().to_owned();
        }
    }
    if !path.starts_with("/v1/") {
        return;
    }
    operation.security = Some(vec![SecurityRequirement::new("key", Vec::<String>::new())]);
    for (statuses, description) in
        [("4XX", "Refused, with the reason"), ("5XX", "Not done just now; send it again")]
    {
        let content = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
        let response =
            ResponseBuilder::new().description(description).content("application/problem+json", content);
        operation.responses.responses.insert(statuses.to_owned(), response.build().into());
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_checked_in_document_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/openapi.json");
        if std::env::var_os("UPDATE_OPENAPI").is_some() {
            std::fs::write(path, &*super::DOCUMENT).unwrap();
        }
        let current = std::fs::read_to_string(path).unwrap() == *super::DOCUMENT;
        assert!(current, "docs/openapi.json is out of date: run this test with UPDATE_OPENAPI=1");
    }
}
