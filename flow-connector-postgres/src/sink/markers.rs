//! The table of markers, which has a row for each sink of each job.
//!
//! A connection writes a token of its own into that row, and a transaction commits only if the token is still there. So an old owner
//! that wakes can commit nothing.

use flow_checkpoint::Marker;
use flow_core::{Fallible, JobOrigin, SinkContext, SinkStart};
use postgres_protocol::escape::escape_identifier;
use tokio_postgres::types::Type as Sql;

use crate::database::Session;
use crate::error::PostgresError;
use crate::table::Table;

const COLUMNS: &str = "(job text, step text, target text NOT NULL, owner text NOT NULL, marker text, \
                       updated timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (job, step))";

/// What the server shows for the connections of one sink, by which a successor finds them.
pub(super) fn application_name(context: &SinkContext) -> String {
    format!("flow-{}-{:016x}", context.job_id(), xxhash_rust::xxh3::xxh3_64(context.step().as_bytes()))
}

pub(super) struct Markers {
    /// Fit to stand in SQL.
    name: String,
    exists: bool,
}

impl Markers {
    /// The table `chosen`, or else `flow_markers` in the schema of `target`.
    pub(super) async fn find(session: &Session, target: &Table, chosen: Option<&str>) -> Fallible<Self> {
        let name = match chosen.map(|name| name.split_once('.').ok_or(name)) {
            None => format!("{}.flow_markers", target.schema),
            Some(Err(name)) => format!("{}.{}", target.schema, escape_identifier(name)),
            Some(Ok((schema, name))) => format!("{}.{}", escape_identifier(schema), escape_identifier(name)),
        };
        Ok(Self { exists: Table::find(session, &name).await?.is_some(), name })
    }

    /// A new job looks for the markers of earlier ones, since it may be one of them that has lost its checkpoints.
    pub(super) async fn check_predecessors(
        &self,
        session: &Session,
        target: &Table,
        start: &SinkStart,
    ) -> Fallible {
        let (reached, when) = match start.origin() {
            _ if start.is_fresh() || !self.exists => return Ok(()),
            JobOrigin::Nothing => (0, ""),
            JobOrigin::Savepoint { checkpoint, .. } => (*checkpoint, " past the savepoint"),
            _ => return self.check_not_succeeded(session, target, start).await,
        };
        let failed = session.failed("look for earlier output");
        let query = format!(
            "SELECT marker FROM {} WHERE target = $1 AND step = $2 AND marker IS NOT NULL",
            self.name
        );
        let mut has_written = false;
        for row in session
            .client
            .query_typed(&query, &[(&target.name, Sql::TEXT), (&start.step(), Sql::TEXT)])
            .await
            .map_err(&failed)?
        {
            has_written |= row.try_get::<_, &str>(0)?.parse::<Marker>()?.checkpoint() > reached;
        }
        // A table that may not be read counts as one that has rows.
        let any_row = format!("SELECT FROM {} LIMIT 1", target.name);
        if has_written && !session.client.query_typed(&any_row, &[]).await.is_ok_and(|rows| rows.is_empty()) {
            return Err(PostgresError::EarlierOutput {
                markers: self.name.clone(),
                table: target.name.clone(),
                when,
            }
            .boxed());
        }
        Ok(())
    }

    /// A job that resumes looks for the marker of a later one, which has started from its savepoint.
    async fn check_not_succeeded(&self, session: &Session, target: &Table, start: &SinkStart) -> Fallible {
        let query = format!(
            "SELECT job, marker FROM {} WHERE target = $1 AND step = $2 ORDER BY updated DESC",
            self.name
        );
        let rows = session
            .client
            .query_typed(&query, &[(&target.name, Sql::TEXT), (&start.step(), Sql::TEXT)])
            .await;
        for row in rows.map_err(session.failed("look for later output"))? {
            let job = row.try_get(0)?;
            // An older marker may be further along too, if the table was emptied to go back to a savepoint.
            if start.is_of_job(job) {
                break;
            }
            if let Some(marker) = row.try_get::<_, Option<&str>>(1)?.filter(|_| start.is_related_to(job)) {
                start.check_not_succeeded_by(job, marker.parse::<Marker>()?.checkpoint())?;
            }
        }
        Ok(())
    }

    async fn create(&self, session: &Session) -> Fallible {
        // Two sessions that create one table at once would collide in the catalog.
        let create = format!(
            "SELECT pg_advisory_xact_lock(hashtext('flow_markers')); CREATE TABLE IF NOT EXISTS {} {COLUMNS}; COMMIT",
            self.name
        );
        session.begin(&create).await.map_err(|error| match error.code().map(|code| code.code()) {
            Some("42501") => {
                let problem = format!("it does not exist, and this user may not create it. Have it made with: CREATE TABLE {} {COLUMNS}", self.name);
                PostgresError::Unusable { table: self.name.clone(), problem }.boxed()
            }
            _ => session.failed("create the table of markers")(error),
        })
    }

    /// Takes the sink's row from any earlier owner, and reads its marker.
    pub(super) async fn take(
        self,
        session: &Session,
        target: &Table,
        context: &SinkContext,
    ) -> Fallible<(Hold, Option<Marker>)> {
        if !self.exists {
            self.create(session).await?;
        }
        // An owner that is frozen in a transaction would hold its locks for good. If it is another user's, we can only wait.
        let end_others = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
                          WHERE application_name = $1 AND usename = session_user AND xact_start IS NOT NULL AND pid <> pg_backend_pid()";
        if let Err(error) =
            session.client.query_typed(end_others, &[(&application_name(context), Sql::TEXT)]).await
        {
            tracing::debug!("cannot end an earlier owner's connections: {error}");
        }
        let hold = Hold {
            markers: self.name,
            job: context.job_id().to_owned(),
            step: context.step().to_owned(),
            token: uuid::Uuid::new_v4().to_string(),
        };
        let take = format!(
            "INSERT INTO {} (job, step, owner, target) VALUES ($1, $2, $3, $4) \
             ON CONFLICT (job, step) DO UPDATE SET owner = $3, target = $4 RETURNING marker",
            hold.markers
        );
        let failed = session.failed("take the marker");
        let parameters =
            [&hold.job, &hold.step, &hold.token, &target.name].map(|text| (text as _, Sql::TEXT));
        session.begin("").await.map_err(&failed)?;
        let row = session
            .client
            .query_typed(&take, &parameters)
            .await
            .map_err(&failed)?
            .pop()
            .ok_or("the marker has no row")?;
        session.commit().await.map_err(&failed)?;
        Ok((hold, row.try_get::<_, Option<&str>>(0)?.map(str::parse).transpose()?))
    }
}

/// One connection's hold on its sink's row.
pub(super) struct Hold {
    pub(super) markers: String,
    job: String,
    step: String,
    token: String,
}

impl Hold {
    /// Call it in the transaction. It says false if another connection has taken the row.
    pub(super) async fn advance(
        &self,
        session: &Session,
        marker: Marker,
    ) -> Result<bool, tokio_postgres::Error> {
        let update = format!(
            "UPDATE {} SET marker = $4, updated = now() WHERE job = $1 AND step = $2 AND owner = $3 RETURNING 1",
            self.markers
        );
        let marker = marker.to_string();
        let parameters = [&self.job, &self.step, &self.token, &marker].map(|text| (text as _, Sql::TEXT));
        Ok(!session.client.query_typed(&update, &parameters).await?.is_empty())
    }
}
