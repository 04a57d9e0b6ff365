//! The client, against a listener on loopback that answers from a script.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use hookspan_api::*;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};

const KEY: &str = "the-api-key";

#[derive(Debug, PartialEq)]
struct Seen {
    line: String,
    idempotency_key: Option<String>,
    body: String,
}

/// Gives `replies` in turn, and then 404s. Its address has a path, as a gateway's may.
async fn scripted(replies: impl Into<VecDeque<(u16, Value)>>) -> (Client, Arc<Mutex<Vec<Seen>>>) {
    let (replies, seen) = (Arc::new(Mutex::new(replies.into())), Arc::new(Mutex::new(Vec::new())));
    let log = Arc::clone(&seen);
    let answer = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
        assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
        let idempotency_key = headers.get("idempotency-key").map(|key| format!("{key:?}"));
        log.lock().push(Seen { line: format!("{method} {uri}"), idempotency_key, body });
        let (status, reply) = replies.lock().pop_front().unwrap_or((404, Value::Null));
        (StatusCode::from_u16(status).expect("a status"), reply.to_string())
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("a free port");
    let base = format!("http://{}/hooks/", listener.local_addr().expect("an address"));
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    let http = reqwest::Client::builder().no_proxy().build().expect("TLS needs no set-up");
    (Client::with_http(http, &base, KEY).expect("a sound address and key"), seen)
}

fn problem(status: u16, code: &str) -> Value {
    json!({"type": "about:blank", "title": "", "status": status, "code": code, "detail": "no", "added": 1})
}

#[tokio::test]
async fn a_publish_is_retried_with_the_same_key_and_bytes() {
    let id = EventId::MIN;
    let accepted =
        json!({"id": id, "type": "paid", "created_at": "2027-01-02T00:00:00Z", "deliveries": [], "added": 1});
    let (client, seen) = scripted([(502, Value::Null), (202, accepted)]).await;
    let event = NewEvent::new("paid", RawValue::from_string(r#"{ "z":1.10, "a":1e999 }"#.into()).unwrap());

    assert_eq!(client.project("acme").publish(&event, None).await.unwrap().id, id);
    client.project("acme").publish(&event, None).await.unwrap_err();

    let seen = seen.lock();
    assert_eq!(seen[0].body, r#"{"type":"paid","payload":{ "z":1.10, "a":1e999 }}"#);
    assert_eq!(seen[0], seen[1]);
    assert_ne!(seen[0].idempotency_key, seen[2].idempotency_key);
}

#[tokio::test]
async fn a_call_that_could_act_twice_is_sent_once() {
    let (client, seen) = scripted([(503, problem(503, "unavailable"))]).await;
    let error = client.create_project(&NewProject::default()).await.unwrap_err();
    assert!(error.is_transient());
    assert_eq!((error.code(), seen.lock().len()), (Some(Code::Unavailable), 1));
}

#[tokio::test]
async fn a_batch_keeps_its_keys_and_a_later_servers_code_is_read() {
    let results = json!({"results": [{"status": 429, "error": problem(429, "slow_down")}]});
    let (client, seen) = scripted([(200, results), (402, problem(402, "unpaid"))]).await;
    let mut events = [serde_json::from_str(r#"{"project":"a","type":"b","payload":1}"#).unwrap()];

    let reply = client.publish_batch(&mut events).await.unwrap();
    assert_eq!(json!(reply)["results"][0]["error"]["code"], "unknown");
    let error = client.publish_batch(&mut events).await.unwrap_err();
    assert_eq!((error.code(), error.to_string().as_str()), (Some(Code::Unknown), "no (unpaid)"));

    let seen = seen.lock();
    assert!(seen[0].body.contains("idempotency_key"));
    assert_eq!(seen[0].body, seen[1].body);
}

#[tokio::test]
async fn a_list_keeps_its_filters_through_empty_pages() {
    let page = |data: &[u8], cursor: Option<&str>| (200, json!({"data": data, "next_cursor": cursor}));
    let (client, seen) = scripted([page(&[], Some("b c")), page(&[1, 2], None)]).await;
    let query = EventQuery {
        tag: Some("x&y".into()),
        limit: Some(2),
        cursor: Some("a".into()),
        ..Default::default()
    };

    assert_eq!(client.project(" a/b?c ").list_events(query).read_as::<u8>().rest().await.unwrap(), [1, 2]);

    let line = |cursor| format!("GET /hooks/v1/projects/a%2Fb%3Fc/events?tag=x%26y&limit=2&cursor={cursor}");
    assert_eq!(seen.lock().iter().map(|seen| &seen.line).collect::<Vec<_>>(), [&line("a"), &line("b+c")]);
}

#[tokio::test]
async fn an_id_cannot_climb_to_its_parent() {
    let (client, seen) = scripted([]).await;
    for id in ["", " ", ".", ".."] {
        assert!(matches!(client.project("acme").delete_endpoint(id).await, Err(Error::Input(_))), "{id:?}");
    }
    assert!(seen.lock().is_empty());
}

#[test]
fn an_update_leaves_out_what_it_keeps_and_sends_null_to_clear() {
    let endpoint = EndpointFields { filter: Some(None), ..Default::default() };
    assert_eq!(json!(endpoint), json!({"filter": null}));
    assert_eq!(json!(ProjectFields { name: Some(None), max_endpoints: None }), json!({"name": null}));
}

#[test]
fn debug_prints_no_secret() {
    let json = json!({"url": format!("https://a.example/?{KEY}"), "secret": KEY, "headers": {"a": KEY}});
    let endpoint: NewEndpoint = serde_json::from_value(json).unwrap();
    let key: ApiKey = serde_json::from_value(json!({"id": "key_1", "scope": "read", "key": KEY})).unwrap();
    let shown = format!("{endpoint:?} {key:?} {:?}", Client::new("http://127.0.0.1", KEY).unwrap());
    assert!(shown.contains("key_1") && !shown.contains(KEY), "{shown}");
}
