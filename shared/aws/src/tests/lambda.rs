use std::time::Duration;

use hookspan_core::ports::{Verdict, WorkQueue};
use hookspan_core::process::Counter;

use super::queue::{column, failing, wake};
use super::*;
use crate::connection::Lookup;
use crate::error::StartError;
use crate::lambda::{Function, NoSender, SqsEvent, SqsReply};
use futures::FutureExt;

fn read(lookup: Lookup<'_>) -> Result<Function, StartError> {
    Function::read(lookup, |_| Ok(Arc::new(NoSender))).now_or_never().expect("a function starts with no call")
}

fn function(aws: &Aws) -> Function {
    read(&|name| aws.variable(name)).unwrap()
}

/// The messages' ids are `m0`, `m1` and so on.
fn event(queue: &str, bodies: impl IntoIterator<Item = String>) -> SqsEvent {
    let record = |(n, body)| {
        json!({
            "messageId": format!("m{n}"),
            "receiptHandle": format!("r{n}"),
            "body": body,
            "attributes": { "ApproximateReceiveCount": "3", "SentTimestamp": "1800000000000" },
            "messageAttributes": { "any": { "binaryValue": "not base64", "dataType": "Binary" } },
            "eventSource": "aws:sqs",
            "eventSourceARN": format!("arn:aws:sqs:us-east-1:1:{queue}"),
        })
    };
    let records: Vec<_> = bodies.into_iter().enumerate().map(record).collect();
    serde_json::from_value(json!({ "Records": records })).unwrap()
}

fn kept(reply: SqsReply) -> Vec<Value> {
    let reply = serde_json::to_value(reply).unwrap();
    reply["batchItemFailures"].as_array().unwrap().iter().map(|item| item["itemIdentifier"].clone()).collect()
}

#[tokio::test]
async fn each_verdict_is_carried_out_and_a_bad_message_holds_up_none() {
    let aws = Aws::answering([]).await;
    let function = function(&aws);
    let event = event("retries", ["junk".into(), wake(1).encode(), wake(2).encode()]);
    let reply = function.work_batch(event, async |messages| {
        let seen: Vec<_> = messages.iter().map(|received| (received.queue, received.receives)).collect();
        assert_eq!(seen, [(WorkQueue::Retries, 3); 2]);
        vec![Verdict::Done, Verdict::Later(Duration::from_millis(4200))]
    });
    assert_eq!(kept(reply.await), ["m2"]);

    let entries = json!([{ "Id": "0", "ReceiptHandle": "r2", "VisibilityTimeout": 5 }]);
    let hidden = json!({ "QueueUrl": "1/retries", "Entries": entries });
    assert_eq!(aws.requests("ChangeMessageVisibilityBatch"), [hidden]);

    let moved = &aws.requests("SendMessageBatch")[0];
    assert_eq!((&moved["QueueUrl"], column(moved, "MessageBody")), (&json!("1/faults"), json!(["junk"])));
    let noted = |name: &str| moved["Entries"][0]["MessageAttributes"][name]["StringValue"].clone();
    let expected = ["retries", "m0", "not a Hookspan message (line 1, column 1)"];
    assert_eq!(["queue", "message_id", "reason"].map(noted), expected);
    assert_eq!(function.engine.process.metrics.total(Counter::Faults), 1);
}

#[tokio::test]
async fn waits_go_ten_at_a_time_and_a_failed_one_is_still_kept() {
    let aws = Aws::answering([failing("0", "ReceiptHandleIsInvalid")]).await;
    let event = event("deliveries", (0..25).map(|hops| wake(hops).encode()));
    let later = async |_| vec![Verdict::Later(Duration::ZERO); 25];
    assert_eq!(kept(function(&aws).work_batch(event, later).await).len(), 25);
    let hidden = aws.requests("ChangeMessageVisibilityBatch");
    assert_eq!(hidden.iter().map(|request| &request["QueueUrl"]).collect::<Vec<_>>(), ["1/deliveries"; 3]);
}

#[tokio::test]
async fn a_refused_event_stays_if_the_faults_queue_does_not_take_it() {
    let aws = Aws::answering([refuse("AccessDenied")]).await;
    let refusing = async |_| vec![Verdict::Fault("no".into())];
    assert_eq!(kept(function(&aws).intake_batch(event("intake", ["{}".into()]), refusing).await), ["m0"]);
}

#[tokio::test]
async fn a_fault_always_fits_what_sqs_takes() {
    let aws = Aws::answering([]).await;
    let refusing = async |_| vec![Verdict::Fault("bad\0\u{ffff} name".into()); 2];
    function(&aws).intake_batch(event("intake", ["x".into(), "x".repeat(1 << 20)]), refusing).await;
    let mut reasons: Vec<_> = (aws.requests("SendMessageBatch").iter())
        .map(|request| request["Entries"][0]["MessageAttributes"]["reason"]["StringValue"].to_string())
        .collect();
    reasons.sort();
    assert_eq!(reasons, ["\"bad name\"", "null"]);
}

#[tokio::test]
async fn a_bad_setting_is_named() {
    let aws = Aws::answering([]).await;
    for (name, value) in
        [("HOOKSPAN_SECRET_STORAGE", "kms"), ("HOOKSPAN_RETENTION", "30"), ("HOOKSPAN_TABLE", "")]
    {
        let lookup = |asked: &str| if asked == name { Some(value.into()) } else { aws.variable(asked) };
        assert!(read(&lookup).is_err_and(|error| error.to_string().starts_with(name)));
    }
}
