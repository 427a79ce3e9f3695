use sqlx::{AssertSqlSafe, Connection, PgConnection};

/// An empty database for one test. PostgreSQL's are left for the server's owner to throw away with it.
pub struct Database {
    pub url: String,
    _folder: tempfile::TempDir,
}

impl Database {
    pub async fn create() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let Ok(server) = std::env::var("WEIR_TEST_POSTGRES") else {
            return Self { url: format!("sqlite://{}/weir.db", folder.path().display()), _folder: folder };
        };
        let name = format!("weir_{}", uuid::Uuid::new_v4().simple());
        let mut connection = PgConnection::connect(&server).await.expect("WEIR_TEST_POSTGRES must be reachable");
        sqlx::query(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&mut connection).await.unwrap();
        let mut url = url::Url::parse(&server).unwrap();
        url.set_path(&name);
        Self { url: url.into(), _folder: folder }
    }
}
