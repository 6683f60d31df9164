//! How well-known stores can be told from other programs.
//!
//! Memcached is not among them: it may drop any key at any time, so its clients expect that.

struct Store {
    name: &'static str,
    /// Words of its images' names.
    images: &'static [&'static str],
    /// The store's usual port, unless other programs use that too.
    port: Option<u16>,
}

const fn store(name: &'static str, images: &'static [&'static str], port: Option<u16>) -> Store {
    Store { name, images, port }
}

#[rustfmt::skip]
const STORES: &[Store] = &[
    store("PostgreSQL", &["postgres", "postgresql", "postgis", "pgvector", "timescaledb", "spilo"], Some(5432)),
    store("MySQL", &["mysql", "mariadb", "percona"], Some(3306)),
    store("Redis", &["redis", "valkey", "keydb", "dragonfly"], Some(6379)),
    store("MongoDB", &["mongo", "mongodb"], Some(27017)),
    store("SQL Server", &["mssql"], Some(1433)),
    store("Oracle", &[], Some(1521)),
    store("CockroachDB", &["cockroach"], Some(26257)),
    store("Cassandra", &["cassandra", "scylla"], Some(9042)),
    store("ClickHouse", &["clickhouse"], Some(8123)),
    store("CouchDB", &["couchdb"], Some(5984)),
    store("Neo4j", &["neo4j"], Some(7687)),
    store("InfluxDB", &["influxdb"], None),
    store("Elasticsearch", &["elasticsearch", "opensearch"], Some(9200)),
    store("Solr", &["solr"], Some(8983)),
    store("Qdrant", &["qdrant"], Some(6333)),
    store("RabbitMQ", &["rabbitmq"], Some(5672)),
    store("ActiveMQ", &["activemq"], Some(61616)),
    store("Kafka", &["kafka", "redpanda"], Some(9092)),
    store("ZooKeeper", &["zookeeper"], Some(2181)),
    store("etcd", &["etcd"], Some(2379)),
    store("MinIO", &["minio"], None),
];

/// With one of these words in its name, an image is a tool for a store, as `redis-exporter` is.
const TOOL_WORDS: &[&str] = &[
    "admin",
    "backup",
    "cli",
    "client",
    "commander",
    "connect",
    "console",
    "dashboards",
    "exporter",
    "express",
    "insight",
    "operator",
    "ui",
];

/// A proxy listens on a store's port, and keeps no data.
const PROXY_WORDS: &[&str] = &["proxy", "envoy", "pgbouncer", "pgcat", "pgpool"];

/// A store's image also has its clients, and a worker or a debugging pod may run only those.
const CLIENTS: &[&str] = &[
    "redis-cli",
    "valkey-cli",
    "psql",
    "pg_dump",
    "mysqldump",
    "mongosh",
];
const SERVERS: &[&str] = &[
    "redis-server",
    "valkey-server",
    "postgres",
    "pg_ctl",
    "mysqld",
    "mariadbd",
    "mongod",
    "docker-entrypoint.sh",
];

/// Folders that hold data, besides `/var/lib/` and a store's name.
const DATA_FOLDERS: &[&str] = &[
    "/data",
    "/bitnami",
    "/pgdata",
    "/var/lib/pgsql",
    "/var/opt/mssql",
    "/opt/oracle/oradata",
    "/usr/share/elasticsearch/data",
    "/usr/share/opensearch/data",
];

/// An image's name, without its registry, its owner, its tag and its digest.
fn short_name(image: &str) -> String {
    let repository = image.split('@').next().unwrap_or_default();
    let last = repository.rsplit('/').next().unwrap_or_default();
    last.split(':')
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase()
}

pub(super) fn is_proxy(image: &str) -> bool {
    let name = short_name(image);
    PROXY_WORDS.iter().any(|word| name.contains(word))
}

pub(super) fn store_by_port(port: u16) -> Option<&'static str> {
    let store = STORES.iter().find(|store| store.port == Some(port))?;
    Some(store.name)
}

pub(super) fn store_by_image(image: &str, command_line: &str) -> Option<&'static str> {
    let name = short_name(image);
    let is_named = |words: &[&str]| {
        name.split(['-', '_', '.'])
            .any(|word| words.contains(&word))
    };
    let runs = |programs: &[&str]| {
        let is_separator = |letter: char| !letter.is_alphanumeric() && !"-_.".contains(letter);
        let mut words = command_line.split(is_separator);
        words.any(|word| programs.contains(&word))
    };
    if is_named(TOOL_WORDS) || is_proxy(image) || (runs(CLIENTS) && !runs(SERVERS)) {
        return None;
    }
    let store = STORES.iter().find(|store| is_named(store.images))?;
    Some(store.name)
}

pub(super) fn is_data_path(path: &str) -> bool {
    let is_within = |folder: &str| {
        let rest = path.strip_prefix(folder);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let mut names = STORES.iter().flat_map(|store| store.images);
    DATA_FOLDERS.iter().any(|folder| is_within(folder))
        || names.any(|name| is_within(&format!("/var/lib/{name}")))
}
