//! The vault, on Secrets Manager. A version's id is its `ClientRequestToken`, and a staging label of the
//! same name keeps it from being pruned.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_secretsmanager::Client;
use aws_sdk_secretsmanager::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_secretsmanager::operation::describe_secret::DescribeSecretOutput;
use hookspan_core::ports::{PortError, PortResult, Vault};
use secrecy::{ExposeSecret, SecretString};

use crate::connection::{Connection, Lazy};
use crate::error::failed;

const NOT_FOUND: &str = "ResourceNotFoundException";
/// The waits, in milliseconds, for a new version to become visible.
const VISIBILITY_WAITS: [u64; 4] = [0, 100, 400, 1000];
/// The longest there is. It costs nothing, and a table restored from a backup may need the secret again.
const RECOVERY_DAYS: i64 = 30;

pub struct SecretsVault {
    client: Lazy<Client>,
    prefix: String,
}

impl SecretsVault {
    /// Secrets are named `PREFIX/NAME`.
    pub fn new(connection: &Connection, prefix: String) -> Self {
        Self { client: connection.lazily(Client::new), prefix }
    }

    fn id(&self, name: &str) -> String {
        format!("{}/{name}", self.prefix)
    }

    /// `false` if it must be tried again: another caller made the secret first, or it is not visible yet.
    async fn try_put(&self, name: &str, version: &str, value: &str) -> PortResult<bool> {
        let put = self.client.put_secret_value().secret_id(self.id(name)).client_request_token(version);
        let put = put.secret_string(value).version_stages("AWSCURRENT").version_stages(version).send().await;
        match unless(&[NOT_FOUND], "PutSecretValue", put)? {
            Some(put) if put.version_stages().iter().any(|label| label == version) => Ok(true),
            // A repeat changes nothing, so a version that `create` made is still without its label.
            Some(_) => self.label(name, version).await,
            None => Ok(self.create(name, version, value).await? && self.label(name, version).await?),
        }
    }

    /// Takes no labels. `false` if the secret is there already.
    async fn create(&self, name: &str, version: &str, value: &str) -> PortResult<bool> {
        let request = self.client.create_secret().name(self.id(name)).description("Managed by Hookspan");
        let created = request.client_request_token(version).secret_string(value).send().await;
        Ok(unless(&["ResourceExistsException"], "CreateSecret", created)?.is_some())
    }

    /// `false` if the version is not visible yet.
    async fn label(&self, name: &str, version: &str) -> PortResult<bool> {
        let request = self.client.update_secret_version_stage().secret_id(self.id(name));
        let labelled = request.version_stage(version).move_to_version_id(version).send().await;
        Ok(unless(&[NOT_FOUND], "UpdateSecretVersionStage", labelled)?.is_some())
    }

    /// Secrets Manager refuses to undo what is already undone, with codes that have other meanings too.
    /// So a refusal counts only if the secret is there and `still_there` finds the work left to do.
    async fn confirm(
        &self,
        name: &str,
        refusal: PortError,
        still_there: impl Fn(&DescribeSecretOutput) -> bool,
    ) -> PortResult<()> {
        let described = self.client.describe_secret().secret_id(self.id(name)).send().await;
        match unless(&[NOT_FOUND], "DescribeSecret", described)? {
            Some(secret) if secret.deleted_date().is_none() && still_there(&secret) => Err(refusal),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Vault for SecretsVault {
    async fn put(&self, name: &str, version: &str, value: &SecretString) -> PortResult<()> {
        for wait in VISIBILITY_WAITS {
            tokio::time::sleep(Duration::from_millis(wait)).await;
            if self.try_put(name, version, value.expose_secret()).await? {
                return Ok(());
            }
        }
        Err(PortError::Unavailable("a new version of a secret did not become visible".into()))
    }

    async fn get(&self, name: &str, version: Option<&str>) -> PortResult<Option<SecretString>> {
        let request = self.client.get_secret_value().secret_id(self.id(name));
        let read = request.set_version_id(version.map(Into::into)).send().await;
        // The second is the answer for a secret in its recovery window.
        let secret = unless(&[NOT_FOUND, "InvalidRequestException"], "GetSecretValue", read)?;
        Ok(secret.and_then(|secret| secret.secret_string).map(Into::into))
    }

    async fn release(&self, name: &str, version: &str) -> PortResult<()> {
        let request = self.client.update_secret_version_stage().secret_id(self.id(name));
        let sent = request.version_stage(version).remove_from_version_id(version).send().await;
        let Err(error) = sent else { return Ok(()) };
        let labelled = |secret: &DescribeSecretOutput| {
            let labels = secret.version_ids_to_stages().and_then(|versions| versions.get(version));
            labels.is_some_and(|labels| labels.iter().any(|label| label == version))
        };
        self.confirm(name, failed("UpdateSecretVersionStage", &error), labelled).await
    }

    async fn delete(&self, name: &str) -> PortResult<()> {
        let request = self.client.delete_secret().secret_id(self.id(name));
        let Err(error) = request.recovery_window_in_days(RECOVERY_DAYS).send().await else { return Ok(()) };
        self.confirm(name, failed("DeleteSecret", &error), |_| true).await
    }
}

/// `None` if the call was refused with one of the `expected` codes.
fn unless<T, E: ProvideErrorMetadata>(
    expected: &[&str],
    operation: &str,
    result: Result<T, SdkError<E>>,
) -> PortResult<Option<T>> {
    match result {
        Ok(output) => Ok(Some(output)),
        Err(error) if error.code().is_some_and(|code| expected.contains(&code)) => Ok(None),
        Err(error) => Err(failed(operation, &error)),
    }
}
