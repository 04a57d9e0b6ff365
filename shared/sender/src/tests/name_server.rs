//! A name server on loopback, whose answers are loopback too.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig, ResolverOpts};
use hickory_resolver::proto::op::{Message, ResponseCode};
use hickory_resolver::proto::rr::{RData, Record, RecordType};
use parking_lot::Mutex;
use tokio::net::UdpSocket;

#[derive(Clone)]
pub(super) struct NameServer {
    port: u16,
    hosts: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    unanswered: Arc<Mutex<Vec<String>>>,
}

impl NameServer {
    /// Never answers for a name that starts with `hang`.
    pub(super) async fn start() -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let port = socket.local_addr().unwrap().port();
        let server = Self { port, hosts: Arc::default(), unanswered: Arc::default() };
        let serving = server.clone();
        tokio::spawn(async move {
            let mut packet = [0; 1500];
            while let Ok((length, client)) = socket.recv_from(&mut packet).await {
                if let Some(answer) = serving.answer(Message::from_vec(&packet[..length]).unwrap()) {
                    socket.send_to(&answer.to_vec().unwrap(), client).await.unwrap();
                }
            }
        });
        server
    }

    /// Points `name` at 127.0.0.N for each N, with no time to live.
    pub(super) fn point(&self, name: &str, last_octets: &[u8]) {
        self.hosts.lock().insert(name.to_owned(), last_octets.to_vec());
    }

    pub(super) fn hanging_names(&self) -> usize {
        self.unanswered.lock().len()
    }

    pub(super) fn config(&self) -> crate::dns::Config {
        let mut server = NameServerConfig::udp(Ipv4Addr::LOCALHOST.into());
        server.connections[0].port = self.port;
        let mut options = ResolverOpts::default();
        options.use_hosts_file = ResolveHosts::Never;
        (ResolverConfig::from_name_servers(vec![server]), options)
    }

    fn answer(&self, message: Message) -> Option<Message> {
        let query = message.queries[0].clone();
        let name = query.name.to_ascii().trim_end_matches('.').to_owned();
        if name.starts_with("hang") {
            let mut unanswered = self.unanswered.lock();
            if !unanswered.contains(&name) {
                unanswered.push(name);
            }
            return None;
        }
        let mut answer = message.into_response();
        match self.hosts.lock().get(&name) {
            Some(octets) if query.query_type == RecordType::A => {
                let address = |&last| RData::A(Ipv4Addr::new(127, 0, 0, last).into());
                answer.add_answers(
                    octets.iter().map(|last| Record::from_rdata(query.name.clone(), 0, address(last))),
                );
            }
            Some(_) => {}
            None if name.starts_with("broken") => answer.metadata.response_code = ResponseCode::ServFail,
            None => answer.metadata.response_code = ResponseCode::NXDomain,
        }
        Some(answer)
    }
}
