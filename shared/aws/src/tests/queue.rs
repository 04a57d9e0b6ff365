use std::time::Duration;

use hookspan_core::ports::{ItemKey, Message, Outgoing, PortError, Queue, Wake, WorkQueue};
use hookspan_model::id::Incarnation;

use super::*;
use crate::{QueueUrls, SqsQueue};

fn queue(aws: &Aws) -> SqsQueue {
    SqsQueue::new(&aws.connection(), QueueUrls::read(&|name| aws.variable(name)).unwrap())
}

pub fn wake(hops: u32) -> Message {
    Message::Wake(Wake { project: Incarnation(1), item: ItemKey::new("a", "b"), revision: 1, hops })
}

fn outgoing(queue: WorkQueue, delay_ms: u64) -> Outgoing {
    Outgoing { queue, delay: Duration::from_millis(delay_ms), message: wake(0) }
}

pub fn failing(id: &str, code: &str) -> Answer {
    Answer::Ok(json!({ "Failed": [{ "Id": id, "Code": code, "SenderFault": false, "Message": PRIVATE }] }))
}

pub fn column(request: &Value, field: &str) -> Value {
    request["Entries"].as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

#[tokio::test]
async fn both_work_queues_get_the_project_as_the_group() {
    let aws = Aws::answering([]).await;
    queue(&aws)
        .send(vec![outgoing(WorkQueue::Deliveries, 0), outgoing(WorkQueue::Retries, 0)])
        .await
        .unwrap();
    let sent = aws.requests("SendMessageBatch");
    for url in ["1/deliveries", "1/retries"] {
        let request = sent.iter().find(|request| request["QueueUrl"] == url).unwrap();
        assert_eq!(column(request, "MessageGroupId"), json!([Incarnation(1).to_string()]));
    }
}

#[tokio::test]
async fn a_delay_is_rounded_up_and_kept_within_the_limit() {
    let aws = Aws::answering([]).await;
    let messages = [0, 1, 1000, 1001, 900_001].map(|delay| outgoing(WorkQueue::Retries, delay));
    queue(&aws).send(messages.into()).await.unwrap();
    assert_eq!(column(&aws.requests("SendMessageBatch")[0], "DelaySeconds"), json!([null, 1, 1, 2, 900]));
}

#[tokio::test]
async fn a_large_fan_out_is_sent_whole() {
    let aws = Aws::answering([]).await;
    queue(&aws).send(vec![outgoing(WorkQueue::Deliveries, 0); 300]).await.unwrap();
    let sent = aws.requests("SendMessageBatch");
    assert_eq!(
        sent.iter().map(|batch| batch["Entries"].as_array().unwrap().len()).collect::<Vec<_>>(),
        [10; 30]
    );
}

#[tokio::test]
async fn only_the_entries_that_failed_are_sent_again() {
    let aws = Aws::answering([failing("1", "InternalError")]).await;
    queue(&aws).send(vec![outgoing(WorkQueue::Deliveries, 0); 3]).await.unwrap();
    let sent: Vec<_> = aws.requests("SendMessageBatch").iter().map(|batch| column(batch, "Id")).collect();
    assert_eq!(sent, [json!(["0", "1", "2"]), json!(["1"])]);
}

#[tokio::test]
async fn an_entry_that_keeps_failing_fails_the_send() {
    let aws = Aws::answering([(); 3].map(|()| failing("0", "RequestThrottled"))).await;
    let sent = queue(&aws).send(vec![outgoing(WorkQueue::Deliveries, 0)]).await;
    assert!(matches!(sent, Err(PortError::Throttled(text)) if text == "SendMessageBatch: RequestThrottled"));
}
