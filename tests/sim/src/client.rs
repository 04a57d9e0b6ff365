//! Calls to the engine as its API makes them, with each answer written in the ledger.

use hookspan_api::NewProject;
use hookspan_api::{Code, Problem};
use hookspan_core::Engine;
use hookspan_core::service::{Access, Administer, Caller, Manage, Read, Right};
use hookspan_model::project::OPERATOR_PROJECT;
use hookspan_model::time::SECOND;
use hookspan_model::{Result, json};
use serde_json::json;

use crate::backend::{Link, Role};
use crate::hosting::{ADMIN_KEY, Deployment};
use crate::ledger::{CANARY, Check, Project, Setup, State, TYPES};
use crate::receiver;

impl Deployment {
    /// One request with the admin key. No reply counts as `Unavailable`.
    pub async fn call<T>(
        &self,
        role: Role,
        work: impl AsyncFnOnce(&Engine, Caller) -> Result<T>,
    ) -> Result<T, Code> {
        let reply =
            self.request(role, async |engine| work(engine, engine.auth.authenticate(ADMIN_KEY).await?).await);
        reply.await.ok_or(Code::Unavailable)?.map_err(|error| {
            let text = format!("{error} {}", json::to_string(&Problem::from(&error)));
            self.world.ledger.lock().note_text(&text, self.world.now());
            if Code::from(error.kind) == Code::Internal {
                self.world.fail(Check::NoFaults, &error);
            }
            error.kind.into()
        })
    }

    /// Sends the request again until it has an answer.
    pub async fn insist<T>(
        &self,
        role: Role,
        work: impl AsyncFn(&Engine, Caller) -> Result<T>,
    ) -> Result<T, Code> {
        loop {
            match self.call(role, &work).await {
                Err(Code::Unavailable) => tokio::time::sleep(self.world.millis(100, 3000)).await,
                reply => return reply,
            }
        }
    }

    pub async fn within<R: Right, T>(
        &self,
        project: usize,
        work: impl AsyncFn(&Engine, &Access<R>) -> Result<T>,
    ) -> Result<T, Code> {
        let id = self.project_id(project);
        self.insist(Role::Api, async |engine, caller| {
            work(engine, &engine.auth.enter(caller, &id).await?).await
        })
        .await
    }

    /// Reads with no faults, nothing cached, and no time passing.
    pub async fn inspect<T>(
        &self,
        project: usize,
        read: impl AsyncFnOnce(&Engine, &Access<Read>) -> Result<T>,
    ) -> Result<T> {
        let engine = &Link::new(&self.world, Role::Inspector).engine(self.world.plan.hosting).await?;
        let id = self.project_id(project);
        read(engine, &engine.auth.enter(engine.auth.authenticate(ADMIN_KEY).await?, &id).await?).await
    }

    /// `done_before` is the refusal which shows that an earlier try, whose reply was lost, made the change.
    pub async fn expect_done<T>(&self, what: &str, reply: Result<T, Code>, done_before: Option<Code>) {
        self.world.ledger.lock().tell(self.world.now(), format_args!("done: {what}"));
        match reply {
            Ok(_) => {}
            // A refusal is no acknowledgement, so it does not wait for other processes to see the change.
            Err(code) if Some(code) == done_before => tokio::time::sleep(SECOND).await,
            Err(code) => self.world.fail(Check::NoFaults, format_args!("could not {what}: {code:?}")),
        }
    }

    pub fn project_id(&self, project: usize) -> String {
        self.world.ledger.lock().projects[project].id.clone()
    }

    pub async fn add_catalogue(&self) {
        for name in TYPES {
            let put = async |engine: &Engine, caller: Caller| {
                engine.catalogue.put(&caller.permit()?, name, Default::default()).await
            };
            self.expect_done("add a type", self.insist(Role::Api, put).await, None).await;
        }
    }

    pub async fn add_project(&self, id: &str) -> usize {
        let project = {
            let projects = &mut self.world.ledger.lock().projects;
            projects.push(Project {
                id: id.to_owned(),
                endpoints: Vec::new(),
                deletions: Vec::new(),
                feed: None,
            });
            projects.len() - 1
        };
        if id != OPERATOR_PROJECT {
            self.create_project(project).await;
        }
        project
    }

    pub async fn create_project(&self, project: usize) {
        let id = self.project_id(project);
        let create = async |engine: &Engine, caller: Caller| {
            let new = NewProject { id: Some(id.clone()), ..NewProject::default() };
            engine.projects.create(&caller.permit::<Administer>()?, new).await
        };
        self.expect_done("create a project", self.insist(Role::Api, create).await, Some(Code::AlreadyExists))
            .await;
    }

    pub fn new_secret(&self) -> String {
        let mut random = [0; 32];
        self.world.fill(&mut random);
        hookspan_signature::generate_secret(hookspan_signature::Scheme::Standard, &random)
    }

    pub async fn add_endpoint(&self, project: usize, setup: Setup) -> usize {
        let (world, secret) = (&self.world, self.new_secret());
        let endpoint = world.ledger.lock().add_endpoint(project, setup.clone(), secret.clone());
        let body = json!({
            "id": setup.id,
            "url": receiver::url(endpoint, 0),
            "secret": secret,
            "scheme": setup.scheme,
            "body": if setup.raw { "raw" } else { "envelope" },
            "event_types": setup.narrow.then_some(["payment.*"]),
            "rate_limit": setup.rate_limit,
            "headers": { "authorization": CANARY },
        })
        .to_string();
        world.ledger.lock().endpoints[endpoint].state.begin(State::Active, world.now());
        let create = async |engine: &Engine, access: &Access<Manage>| {
            engine.endpoints.create(access, json::parse(body.as_bytes())?).await
        };
        self.expect_done("create an endpoint", self.within(project, create).await, Some(Code::AlreadyExists))
            .await;
        world.ledger.lock().endpoints[endpoint].state.acknowledge(world.now());
        endpoint
    }
}
