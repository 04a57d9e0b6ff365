use hookspan_core::ports::Vault;

use super::*;
use crate::SecretsVault;

const VERSION: &str = "0123456789abcdef0123456789abcdef";
const LABEL: &str = "UpdateSecretVersionStage";
const NOT_FOUND: &str = "ResourceNotFoundException";

fn vault(aws: &Aws) -> SecretsVault {
    SecretsVault::new(&aws.connection(), "stack".into())
}

#[tokio::test]
async fn a_first_version_is_labelled_although_the_new_secret_is_slow_to_appear() {
    let aws = Aws::answering([refuse(NOT_FOUND), ok(), refuse(NOT_FOUND)]).await;
    vault(&aws).put("key-ring", VERSION, &PRIVATE.into()).await.unwrap();
    assert_eq!(aws.operations(), ["PutSecretValue", "CreateSecret", LABEL, "PutSecretValue", LABEL]);
    assert_eq!(aws.requests("CreateSecret")[0]["ClientRequestToken"], VERSION);
    let expected =
        json!({ "SecretId": "stack/key-ring", "VersionStage": VERSION, "MoveToVersionId": VERSION });
    assert_eq!(aws.requests(LABEL)[1], expected);
}

#[tokio::test]
async fn a_put_that_loses_the_race_to_make_the_secret_adds_its_version() {
    let added = Answer::Ok(json!({ "VersionStages": ["AWSCURRENT", VERSION] }));
    let aws = Aws::answering([refuse(NOT_FOUND), refuse("ResourceExistsException"), added]).await;
    vault(&aws).put("key-ring", VERSION, &PRIVATE.into()).await.unwrap();
    assert_eq!(aws.operations(), ["PutSecretValue", "CreateSecret", "PutSecretValue"]);
    assert_eq!(aws.requests("PutSecretValue")[1]["VersionStages"], json!(["AWSCURRENT", VERSION]));
}

#[tokio::test]
async fn a_refused_release_fails_only_while_the_label_is_there() {
    for (labels, is_released) in [(json!(["AWSPREVIOUS"]), true), (json!([VERSION]), false)] {
        let described = Answer::Ok(json!({ "VersionIdsToStages": { VERSION: labels } }));
        let aws = Aws::answering([refuse("InvalidParameterException"), described]).await;
        assert_eq!(vault(&aws).release("key-ring", VERSION).await.is_ok(), is_released);
    }
}

#[tokio::test]
async fn a_refused_deletion_fails_only_while_the_secret_is_there() {
    for (described, is_deleted) in [(json!({ "DeletedDate": 1 }), true), (json!({}), false)] {
        let aws = Aws::answering([refuse("InvalidRequestException"), Answer::Ok(described)]).await;
        assert_eq!(vault(&aws).delete("endpoints/a").await.is_ok(), is_deleted);
        assert_eq!(aws.requests("DeleteSecret")[0]["RecoveryWindowInDays"], 30);
    }
}

#[tokio::test]
async fn a_secret_that_may_not_be_read_is_an_error_and_not_absent() {
    // The SDK asks again, since the date in the reply suggests that its clock was the cause.
    let aws = Aws::answering([(); 5].map(|()| refuse("AccessDeniedException"))).await;
    assert!(vault(&aws).get("admin-key", None).await.is_err());
}
