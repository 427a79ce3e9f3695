use sqlx::{AssertSqlSafe, Connection, PgConnection};

/// A database for one test. PostgreSQL's are left for the server's owner to throw away with it.
pub struct Database {
    pub url: String,
    _folder: Option<tempfile::TempDir>,
}

impl Database {
    /// An empty one, of the kind that the suite is being run on.
    pub async fn create() -> Self {
        let Ok(server) = std::env::var("WEIR_TEST_POSTGRES") else { return Self::sqlite() };
        let name = format!("weir_{}", uuid::Uuid::new_v4().simple());
        let mut connection = PgConnection::connect(&server).await.expect("WEIR_TEST_POSTGRES must be reachable");
        sqlx::query(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&mut connection).await.unwrap();
        let mut url = url::Url::parse(&server).unwrap();
        url.set_path(&name);
        Self { url: url.into(), _folder: None }
    }

    pub fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { url: format!("sqlite://{}/weir.db", folder.path().display()), _folder: Some(folder) }
    }

    pub fn sqlite_of_format_1() -> Self {
        let database = Self::sqlite();
        std::fs::write(database.url.trim_start_matches("sqlite://"), include_bytes!("../../data/format-1/sqlite.db"))
            .unwrap();
        database
    }

    pub async fn execute(&self, sql: &'static str) {
        match self.url.strip_prefix("sqlite://") {
            Some(file) => rusqlite::Connection::open(file).unwrap().execute_batch(sql).unwrap(),
            None => {
                sqlx::raw_sql(sql).execute(&mut PgConnection::connect(&self.url).await.unwrap()).await.unwrap();
            }
        }
    }

    pub async fn of_format_1() -> Self {
        let database = Self::create().await;
        if database.url.starts_with("sqlite:") {
            return Self::sqlite_of_format_1();
        }
        let mut connection = PgConnection::connect(&database.url).await.unwrap();
        // As psql would: statements, then a COPY whose rows end at a line of `\.`, and so on.
        for part in include_str!("../../data/format-1/postgres.sql").split("\\.\n") {
            let (statements, copy) = part.split_at(part.find("\nCOPY ").unwrap_or(part.len()));
            sqlx::raw_sql(statements).execute(&mut connection).await.unwrap();
            if let Some((command, rows)) = copy.split_once(";\n") {
                let mut copying = connection.copy_in_raw(command).await.unwrap();
                copying.send(rows.as_bytes()).await.unwrap();
                copying.finish().await.unwrap();
            }
        }
        database
    }
}
