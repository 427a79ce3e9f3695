use sqlx::{AssertSqlSafe, Connection, PgConnection};

/// A database for one test, which ends with it.
pub struct Database {
    pub url: String,
    postgres_name: Option<String>,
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
        Self { url: url.into(), postgres_name: Some(name), _folder: None }
    }

    pub fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            url: format!("sqlite://{}/weir.db", folder.path().display()),
            postgres_name: None,
            _folder: Some(folder),
        }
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

    /// The tables that have this word in any column, in any case.
    pub async fn tables_holding(&self, word: &str) -> Vec<String> {
        let mut holding = Vec::new();
        if let Some(file) = self.url.strip_prefix("sqlite://") {
            let connection = rusqlite::Connection::open(file).unwrap();
            // The word index's own tables keep what is deleted until they are merged, as the file's free pages do.
            let mut tables = connection.prepare("SELECT name FROM pragma_table_list WHERE type = 'table'").unwrap();
            for table in tables.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap) {
                let mut all = connection.prepare(&format!("SELECT * FROM {table}")).unwrap();
                let columns = all.column_count();
                let as_text = |row: &rusqlite::Row<'_>| {
                    let cells = (0..columns).filter_map(|at| row.get_ref_unwrap(at).as_bytes().ok());
                    Ok(String::from_iter(cells.map(String::from_utf8_lossy)))
                };
                if all.query_map([], as_text).unwrap().any(|row| row.unwrap().to_lowercase().contains(word)) {
                    holding.push(table);
                }
            }
            return holding;
        }
        let mut connection = PgConnection::connect(&self.url).await.unwrap();
        let tables = sqlx::query_scalar("SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'");
        for table in tables.fetch_all(&mut connection).await.unwrap() as Vec<String> {
            let sql = format!("SELECT 1 FROM {table} t WHERE t::text ILIKE '%{word}%'");
            if sqlx::query(AssertSqlSafe(sql)).fetch_optional(&mut connection).await.unwrap().is_some() {
                holding.push(table);
            }
        }
        holding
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

impl Drop for Database {
    fn drop(&mut self) {
        let Some(name) = &self.postgres_name else { return };
        let dropping = async {
            let mut connection = PgConnection::connect(&std::env::var("WEIR_TEST_POSTGRES").unwrap()).await?;
            sqlx::query(AssertSqlSafe(format!("DROP DATABASE {name} WITH (FORCE)"))).execute(&mut connection).await
        };
        // On a thread of its own, since the test's runtime is ending.
        let run = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(dropping);
        std::thread::scope(|scope| scope.spawn(run).join()).unwrap().unwrap();
    }
}
