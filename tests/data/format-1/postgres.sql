--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: _sqlx_migrations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public._sqlx_migrations (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);


--
-- Name: activity; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.activity (
    step bigint NOT NULL,
    at bigint NOT NULL,
    endpoint_id text NOT NULL,
    completed bigint NOT NULL,
    failed bigint NOT NULL,
    latency_ms bigint NOT NULL
);


--
-- Name: announcements; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.announcements (
    id text NOT NULL,
    group_id text NOT NULL,
    attempts bigint DEFAULT 0 NOT NULL,
    due_at bigint NOT NULL
);


--
-- Name: audits; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.audits (
    seq bigint NOT NULL,
    at bigint NOT NULL,
    action text NOT NULL,
    actor text NOT NULL,
    client text,
    via_mcp boolean DEFAULT false NOT NULL,
    address text,
    event_id text,
    message_id text,
    endpoint_id text,
    denied boolean DEFAULT false NOT NULL,
    comment text
);


--
-- Name: audits_seq_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.audits_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: audits_seq_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.audits_seq_seq OWNED BY public.audits.seq;


--
-- Name: classifications; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.classifications (
    message_seq bigint NOT NULL,
    revision bigint NOT NULL,
    attempt bigint NOT NULL,
    category text NOT NULL,
    category_confidence double precision NOT NULL,
    guidance text NOT NULL,
    provider text NOT NULL,
    evidence text NOT NULL,
    created_at bigint NOT NULL
);


--
-- Name: credentials; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.credentials (
    id text NOT NULL,
    secret_hash text NOT NULL,
    endpoint_id text,
    event_types text NOT NULL,
    user_id text,
    client text,
    write boolean NOT NULL,
    mcp boolean NOT NULL,
    created_at bigint NOT NULL,
    expires_at bigint,
    last_used_at bigint
);


--
-- Name: endpoints; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.endpoints (
    id text NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    max_attempts bigint DEFAULT 1 NOT NULL,
    backoff_seconds bigint DEFAULT 5 NOT NULL,
    max_backoff_seconds bigint DEFAULT 600 NOT NULL,
    created_at bigint NOT NULL,
    last_poll_at bigint
);


--
-- Name: event_types; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.event_types (
    id text NOT NULL,
    name text,
    description text,
    json_schema text NOT NULL,
    session_key_path text
);


--
-- Name: events; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.events (
    id text NOT NULL,
    session_id text NOT NULL,
    publisher text NOT NULL,
    idempotency_key text,
    subscribers bigint NOT NULL,
    traceparent text,
    payload text NOT NULL
);


--
-- Name: failed_sign_ins; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.failed_sign_ins (
    address text NOT NULL,
    account_hash text NOT NULL,
    attempts bigint NOT NULL,
    at bigint NOT NULL
);


--
-- Name: failure_groups; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.failure_groups (
    id text NOT NULL,
    endpoint_id text NOT NULL,
    pattern text NOT NULL,
    sample_error text NOT NULL,
    count bigint NOT NULL,
    waiting bigint NOT NULL,
    first_seen bigint NOT NULL,
    last_seen bigint NOT NULL,
    resubmits_completed bigint DEFAULT 0 NOT NULL,
    resubmits_failed bigint DEFAULT 0 NOT NULL,
    category text,
    guidance text
);


--
-- Name: group_trend; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.group_trend (
    group_id text NOT NULL,
    at bigint NOT NULL,
    count bigint NOT NULL
);


--
-- Name: history; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.history (
    seq bigint NOT NULL,
    message_seq bigint NOT NULL,
    message_id text NOT NULL,
    kind text NOT NULL,
    at bigint NOT NULL,
    attempt bigint NOT NULL,
    actor text NOT NULL,
    comment text,
    error_type text,
    error_text text,
    previous_content text
);


--
-- Name: history_seq_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.history_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: history_seq_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.history_seq_seq OWNED BY public.history.seq;


--
-- Name: job_items; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.job_items (
    job_id text NOT NULL,
    message_seq bigint NOT NULL,
    message_id text
);


--
-- Name: jobs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.jobs (
    id text NOT NULL,
    action text NOT NULL,
    state text NOT NULL,
    total bigint NOT NULL,
    done bigint DEFAULT 0 NOT NULL,
    moved_on bigint DEFAULT 0 NOT NULL,
    succeeded bigint DEFAULT 0 NOT NULL,
    failed_again bigint DEFAULT 0 NOT NULL,
    strikes bigint DEFAULT 0 NOT NULL,
    reason text NOT NULL,
    rate_per_second double precision,
    trial_size bigint,
    group_id text,
    actor text NOT NULL,
    client text,
    created_at bigint NOT NULL,
    next_at bigint NOT NULL
);


--
-- Name: links; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.links (
    token_hash text NOT NULL,
    user_id text,
    expires_at bigint NOT NULL
);


--
-- Name: message_words; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.message_words (
    rowid bigint NOT NULL,
    words text[] NOT NULL
);


--
-- Name: messages; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.messages (
    seq bigint NOT NULL,
    event_id text NOT NULL,
    message_id text NOT NULL,
    endpoint_id text NOT NULL,
    event_type_id text NOT NULL,
    session_id text NOT NULL,
    status text NOT NULL,
    enqueued_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    due_at bigint,
    behind bigint,
    place bigint DEFAULT 0 NOT NULL,
    attempt bigint DEFAULT 0 NOT NULL,
    failures bigint DEFAULT 0 NOT NULL,
    lapses bigint DEFAULT 0 NOT NULL,
    group_id text,
    resubmitted_from text,
    job_id text,
    reported boolean DEFAULT false NOT NULL,
    ticket_id text,
    error_type text,
    error_text text,
    edited_payload text
);


--
-- Name: messages_seq_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.messages_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: messages_seq_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.messages_seq_seq OWNED BY public.messages.seq;


--
-- Name: options; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.options (
    name text NOT NULL,
    value text NOT NULL
);


--
-- Name: rate_windows; Type: TABLE; Schema: public; Owner: -
--

CREATE UNLOGGED TABLE public.rate_windows (
    key text NOT NULL,
    used bigint NOT NULL,
    ends_at bigint NOT NULL
);


--
-- Name: sign_ins; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sign_ins (
    id text NOT NULL,
    user_id text NOT NULL,
    complete boolean NOT NULL,
    address text NOT NULL,
    user_agent text NOT NULL,
    created_at bigint NOT NULL,
    last_seen_at bigint NOT NULL
);


--
-- Name: subscriptions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.subscriptions (
    event_type_id text NOT NULL,
    endpoint_id text NOT NULL,
    last_poll_at bigint
);


--
-- Name: totals; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.totals (
    endpoint_id text NOT NULL,
    event_type_id text NOT NULL,
    status text NOT NULL,
    count bigint NOT NULL
);


--
-- Name: users; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.users (
    id text NOT NULL,
    email text NOT NULL,
    role text NOT NULL,
    disabled boolean DEFAULT false NOT NULL,
    password_hash text,
    issuer text,
    subject text,
    totp_secret text,
    totp_step bigint DEFAULT 0 NOT NULL,
    recovery_codes text DEFAULT ''::text NOT NULL,
    failed_attempts bigint DEFAULT 0 NOT NULL,
    locked_until bigint,
    created_at bigint NOT NULL,
    last_sign_in_at bigint
);


--
-- Name: audits seq; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.audits ALTER COLUMN seq SET DEFAULT nextval('public.audits_seq_seq'::regclass);


--
-- Name: history seq; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.history ALTER COLUMN seq SET DEFAULT nextval('public.history_seq_seq'::regclass);


--
-- Name: messages seq; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.messages ALTER COLUMN seq SET DEFAULT nextval('public.messages_seq_seq'::regclass);


--
-- Data for Name: _sqlx_migrations; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public._sqlx_migrations (version, description, installed_on, success, checksum, execution_time) FROM stdin;
1	initial	2026-12-25 20:08:20.756117+00	t	\\x2a84e16501fe4650036dbe0e6acef0424d60d0774777f4c770115be473d2ba9069379034616eb5c29e935f25b25e5058	135532041
\.


--
-- Data for Name: activity; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.activity (step, at, endpoint_id, completed, failed, latency_ms) FROM stdin;
60	1798229280000	erp	1	5	11
3600	1798228800000	erp	1	5	11
\.


--
-- Data for Name: announcements; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.announcements (id, group_id, attempts, due_at) FROM stdin;
\.


--
-- Data for Name: audits; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.audits (seq, at, action, actor, client, via_mcp, address, event_id, message_id, endpoint_id, denied, comment) FROM stdin;
1	1798229301110	manageUsers	command line	\N	f	\N	\N	\N	\N	f	Added owner@example.com as owner
2	1798229301170	manageCredentials	command line	\N	f	\N	\N	\N	erp	f	Created key f245b6615eed88f0
3	1798229301237	manageCredentials	command line	\N	f	\N	\N	\N	mail	f	Created key 7b929a2798e8634f
4	1798229301308	manageCredentials	command line	\N	f	\N	\N	\N	\N	f	Created token b3a89a72d5b877a3 for bars
5	1798229301423	manageUsers	command line	\N	f	\N	\N	\N	\N	f	Added factor@example.com as reader
6	1798229301578	skip	owner@example.com	bars	f	127.0.0.1	01a2aed1-9936-76f0-96ee-fec3a8011fdf	01a2aed1-9936-7bad-9198-3394e7bceeed	erp	f	a duplicate
7	1798229301605	resubmitWithChanges	owner@example.com	bars	f	127.0.0.1	01a2aed1-994d-7d5c-a98d-9c3888887de6	01a2aed1-994e-7cbb-aa9e-e0090796bd76	erp	f	\N
8	1798229301630	report	owner@example.com	bars	f	127.0.0.1	01a2aed1-9973-79c3-9362-2fff66b02f9d	01a2aed1-9976-7a1e-a364-5d816a607227	erp	f	Ticket OPS-1
9	1798229301667	classify	owner@example.com	bars	f	127.0.0.1	01a2aed1-9973-79c3-9362-2fff66b02f9d	01a2aed1-9976-7a1e-a364-5d816a607227	erp	f	As transient dependency (revision 1, offline)
10	1798229307037	manageEndpoints	owner@example.com	bars	f	127.0.0.1	\N	\N	mail	f	Set retries: 3 attempts, 7 s to 70 s apart
11	1798229307045	pause	owner@example.com	bars	f	127.0.0.1	\N	\N	mail	f	\N
12	1798229307155	signIn	factor@example.com	\N	f	127.0.0.1	\N	\N	\N	f	\N
13	1798229307240	manageOwnAccount	factor@example.com	\N	f	127.0.0.1	\N	\N	\N	f	Added a second factor
\.


--
-- Data for Name: classifications; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.classifications (message_seq, revision, attempt, category, category_confidence, guidance, provider, evidence, created_at) FROM stdin;
4	1	1	transient_dependency	0.82	RetryMayHelp	offline	"Timed out" is a timeout.	1798229301660
\.


--
-- Data for Name: credentials; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.credentials (id, secret_hash, endpoint_id, event_types, user_id, client, write, mcp, created_at, expires_at, last_used_at) FROM stdin;
f245b6615eed88f0	9fc8fd93878bfb6c3b740fac25ab66533a0438d123dd1a96e5c569f0c931bb67	erp		\N	\N	f	f	1798229301166	\N	1798229301502
7b929a2798e8634f	f2be8f938d133a310c240a582f65033d2815d563ff80b90b95fc95ea679d3489	mail		\N	\N	f	f	1798229301234	\N	1798229301533
b3a89a72d5b877a3	a203be1c59b1a60b7126d2679f316c2d375a30084f035986d2eef1d5e1172e6d	\N		8aabaa26-9445-4ab3-8845-9c054c701807	bars	t	f	1798229301304	\N	1798229301576
\.


--
-- Data for Name: endpoints; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.endpoints (id, paused, max_attempts, backoff_seconds, max_backoff_seconds, created_at, last_poll_at) FROM stdin;
erp	f	1	5	600	1798229301167	1798229301549
mail	t	3	7	70	1798229301235	\N
\.


--
-- Data for Name: event_types; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.event_types (id, name, description, json_schema, session_key_path) FROM stdin;
order.placed	\N	\N	{"type":"object","required":["order"]}	\N
mail.due	\N	\N	{}	\N
nobody.listens	\N	\N	{}	\N
\.


--
-- Data for Name: events; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.events (id, session_id, publisher, idempotency_key, subscribers, traceparent, payload) FROM stdin;
01a2aed1-9926-7e69-a3e6-13dc8213a857	done	erp	once	1	\N	{"order": 7000, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
01a2aed1-9936-76f0-96ee-fec3a8011fdf	skipped	erp	\N	1	\N	{"order": 7001, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
01a2aed1-994d-7d5c-a98d-9c3888887de6	edited	erp	\N	1	\N	{"order": 7002, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
01a2aed1-9973-79c3-9362-2fff66b02f9d	blocked	erp	\N	1	\N	{"order": 7003, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
01a2aed1-99a6-7c19-a050-bcf0c22eb11c	blocked	erp	\N	1	\N	{"order": 7004, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
01a2aed1-99ac-71a3-92ab-895f9a2daead	blocked	erp	\N	1	\N	{"order": 7005, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
01a2aed1-99b7-7a71-9c51-3f7d207677ce	blocked	erp	\N	1	\N	{"order": 7006, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
01a2aed1-99bb-7c8c-a583-860ce924e692	blocked	erp	\N	1	\N	{"order": 7007, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
01a2aed1-99c1-774d-9405-67a3d61b067c	blocked	erp	\N	1	\N	{"order": 7008, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
01a2aed1-99c7-7ac2-a9e5-6b8f5f9e4ecd	blocked	erp	\N	1	\N	{"order": 7009, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
01a2aed1-99cf-728c-9275-4c10084a0c1f	dead	erp	\N	1	\N	{"order": 7010, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
01a2aed1-ae95-747f-b9e2-248be8b6db22	unrouted	erp	\N	0	\N	{"order": 7011, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
01a2aed1-ae99-78b9-ad3b-2eda2d0b3ab9	leased	erp	\N	1	\N	{"order": 7012, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
01a2aed1-aeb5-7eb3-b2a3-1d632ca10f81	m0	erp	\N	1	\N	{"order": 7020, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
01a2aed1-aeba-7913-9d3c-220fe7329ec4	m1	erp	\N	1	\N	{"order": 7021, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
01a2aed1-aebc-7e6b-b371-60405391bc99	m0	erp	\N	1	\N	{"order": 7022, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
01a2aed1-aec1-7346-8d87-6b2985fce1c4	m1	erp	\N	1	\N	{"order": 7023, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
\.


--
-- Data for Name: failed_sign_ins; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.failed_sign_ins (address, account_hash, attempts, at) FROM stdin;
\.


--
-- Data for Name: failure_groups; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.failure_groups (id, endpoint_id, pattern, sample_error, count, waiting, first_seen, last_seen, resubmits_completed, resubmits_failed, category, guidance) FROM stdin;
f0cd5a87b35b28501184	erp	Duplicate order	Duplicate order	0	0	1798229301571	1798229301571	0	0	\N	\N
047fd327268ce164f8e6	erp	No such item	No such item	0	0	1798229301592	1798229301592	0	0	\N	\N
16c3d843687f14965221	erp	Still no such item	Still no such item	1	0	1798229301617	1798229301617	0	0	\N	\N
daac6dcdbed60e60f57d	erp	Timed out after <*>	Timed out after 3000 ms	1	6	1798229301628	1798229301628	0	0	transient_dependency	RetryMayHelp
5f85eec99a8e061bad74	erp	LeaseExpired: Five leases in a row ran out before the agent settled the message.	Five leases in a row ran out before the agent settled the message.	1	0	1798229306963	1798229306963	0	0	\N	\N
\.


--
-- Data for Name: group_trend; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.group_trend (group_id, at, count) FROM stdin;
f0cd5a87b35b28501184	1798228800000	1
047fd327268ce164f8e6	1798228800000	1
16c3d843687f14965221	1798228800000	1
daac6dcdbed60e60f57d	1798228800000	1
5f85eec99a8e061bad74	1798228800000	1
\.


--
-- Data for Name: history; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.history (seq, message_seq, message_id, kind, at, attempt, actor, comment, error_type, error_text, previous_content) FROM stdin;
1	2	01a2aed1-9936-7bad-9198-3394e7bceeed	failed	1798229301571	1	erp	\N	\N	Duplicate order	\N
2	2	01a2aed1-9936-7bad-9198-3394e7bceeed	skipped	1798229301578	1	owner@example.com via bars	a duplicate	\N	\N	\N
3	3	01a2aed1-994e-7cbb-aa9e-e0090796bd76	failed	1798229301592	1	erp	\N	\N	No such item	\N
4	3	01a2aed1-994e-7cbb-aa9e-e0090796bd76	edited	1798229301605	1	owner@example.com via bars	\N	\N	\N	{"order": 7002, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
5	3	01a2aed1-9966-7ce7-901e-6edb6a046a61	failed	1798229301616	2	erp	\N	\N	Still no such item	\N
6	4	01a2aed1-9976-7a1e-a364-5d816a607227	failed	1798229301627	1	erp	\N	\N	Timed out after 3000 ms	\N
7	4	01a2aed1-9976-7a1e-a364-5d816a607227	reported	1798229301630	1	owner@example.com via bars	Ticket OPS-1	\N	\N	\N
8	4	01a2aed1-9976-7a1e-a364-5d816a607227	classified	1798229301667	1	owner@example.com via bars	As transient dependency (revision 1, offline)	\N	\N	\N
9	17	01a2aed1-99d0-755f-91ca-ead4010d15fc	leaseExpired	1798229302908	1	erp	\N	\N	\N	\N
10	17	01a2aed1-9e7d-7656-9d8b-791434b4dbfd	leaseExpired	1798229303918	2	erp	\N	\N	\N	\N
11	17	01a2aed1-a26f-7d6e-8aa2-737c2985fdfc	leaseExpired	1798229304927	3	erp	\N	\N	\N	\N
12	17	01a2aed1-a660-746f-b2c8-f92d62730b9a	leaseExpired	1798229305936	4	erp	\N	\N	\N	\N
13	17	01a2aed1-aa50-7b35-81ca-cf8d396f346e	leaseExpired	1798229306959	5	erp	\N	\N	\N	\N
\.


--
-- Data for Name: job_items; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.job_items (job_id, message_seq, message_id) FROM stdin;
\.


--
-- Data for Name: jobs; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.jobs (id, action, state, total, done, moved_on, succeeded, failed_again, strikes, reason, rate_per_second, trial_size, group_id, actor, client, created_at, next_at) FROM stdin;
\.


--
-- Data for Name: links; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.links (token_hash, user_id, expires_at) FROM stdin;
\.


--
-- Data for Name: message_words; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.message_words (rowid, words) FROM stdin;
1	{done,§done,9007199254740993123,9007199254740993123,7000,7000,1,10,åse,müller}
2	{skipped,§skipped,9007199254740993123,9007199254740993123,7001,7001,1,10,åse,müller,duplicate,§duplicate,order,§order}
3	{edited,§edited,9007199254740993123,9007199254740993123,7102,7102,1,10,åse,müller,still,§still,no,§no,such,§such,item,§item}
4	{blocked,§blocked,9007199254740993123,9007199254740993123,7003,7003,1,10,åse,müller,timed,§timed,out,§out,after,§after,3000,§3000,3000,§3000,ms,§ms}
6	{blocked,§blocked,9007199254740993123,9007199254740993123,7004,7004,1,10,åse,müller}
8	{blocked,§blocked,9007199254740993123,9007199254740993123,7005,7005,1,10,åse,müller}
10	{blocked,§blocked,9007199254740993123,9007199254740993123,7006,7006,1,10,åse,müller}
12	{blocked,§blocked,9007199254740993123,9007199254740993123,7007,7007,1,10,åse,müller}
14	{blocked,§blocked,9007199254740993123,9007199254740993123,7008,7008,1,10,åse,müller}
16	{blocked,§blocked,9007199254740993123,9007199254740993123,7009,7009,1,10,åse,müller}
17	{dead,§dead,9007199254740993123,9007199254740993123,7010,7010,1,10,åse,müller,five,§five,leases,§leases,in,§in,a,§a,row,§row,ran,§ran,out,§out,before,§before,the,§the,agent,§agent,settled,§settled,the,§the,message,§message,leaseexpired,§leaseexpired}
18	{unrouted,§unrouted,9007199254740993123,9007199254740993123,7011,7011,1,10,åse,müller}
19	{leased,§leased,9007199254740993123,9007199254740993123,7012,7012,1,10,åse,müller}
20	{m0,§m0,9007199254740993123,9007199254740993123,7020,7020,1,10,åse,müller}
21	{m1,§m1,9007199254740993123,9007199254740993123,7021,7021,1,10,åse,müller}
23	{m0,§m0,9007199254740993123,9007199254740993123,7022,7022,1,10,åse,müller}
25	{m1,§m1,9007199254740993123,9007199254740993123,7023,7023,1,10,åse,müller}
\.


--
-- Data for Name: messages; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.messages (seq, event_id, message_id, endpoint_id, event_type_id, session_id, status, enqueued_at, updated_at, due_at, behind, place, attempt, failures, lapses, group_id, resubmitted_from, job_id, reported, ticket_id, error_type, error_text, edited_payload) FROM stdin;
1	01a2aed1-9926-7e69-a3e6-13dc8213a857	01a2aed1-9928-7c22-bf30-6c4685c7c1a2	erp	order.placed	done	completed	1798229301544	1798229301555	\N	\N	0	1	0	0	\N	\N	\N	f	\N	\N	\N	\N
2	01a2aed1-9936-76f0-96ee-fec3a8011fdf	01a2aed1-9936-7bad-9198-3394e7bceeed	erp	order.placed	skipped	skipped	1798229301558	1798229301579	\N	\N	0	1	1	0	\N	\N	\N	f	\N	\N	Duplicate order	\N
3	01a2aed1-994d-7d5c-a98d-9c3888887de6	01a2aed1-9966-7ce7-901e-6edb6a046a61	erp	order.placed	edited	failed	1798229301582	1798229301617	\N	0	0	2	1	0	16c3d843687f14965221	\N	\N	f	\N	\N	Still no such item	{"order": 7102, "who": "Åse Müller", "big": 9007199254740993123, "price": 1.10}
6	01a2aed1-99a6-7c19-a050-bcf0c22eb11c	01a2aed1-99a7-70ac-b4b8-7d17dafbb1d4	erp	order.placed	blocked	deferred	1798229301671	1798229301671	\N	\N	1	0	0	0	\N	\N	\N	f	\N	\N	\N	\N
8	01a2aed1-99ac-71a3-92ab-895f9a2daead	01a2aed1-99ae-7eef-b541-aae9f86f6228	erp	order.placed	blocked	deferred	1798229301678	1798229301678	\N	\N	2	0	0	0	\N	\N	\N	f	\N	\N	\N	\N
10	01a2aed1-99b7-7a71-9c51-3f7d207677ce	01a2aed1-99b8-7c6c-991c-851285ee3006	erp	order.placed	blocked	deferred	1798229301688	1798229301688	\N	\N	3	0	0	0	\N	\N	\N	f	\N	\N	\N	\N
12	01a2aed1-99bb-7c8c-a583-860ce924e692	01a2aed1-99bd-7e1b-9f6c-d3b4c8065c6f	erp	order.placed	blocked	deferred	1798229301693	1798229301693	\N	\N	4	0	0	0	\N	\N	\N	f	\N	\N	\N	\N
14	01a2aed1-99c1-774d-9405-67a3d61b067c	01a2aed1-99c2-7c49-ba8d-2b1012f436b7	erp	order.placed	blocked	deferred	1798229301698	1798229301698	\N	\N	5	0	0	0	\N	\N	\N	f	\N	\N	\N	\N
4	01a2aed1-9973-79c3-9362-2fff66b02f9d	01a2aed1-9976-7a1e-a364-5d816a607227	erp	order.placed	blocked	failed	1798229301622	1798229301628	\N	6	0	1	1	0	daac6dcdbed60e60f57d	\N	\N	t	OPS-1	\N	Timed out after 3000 ms	\N
16	01a2aed1-99c7-7ac2-a9e5-6b8f5f9e4ecd	01a2aed1-99ca-7d0d-a3c0-e0f6b55210ff	erp	order.placed	blocked	deferred	1798229301706	1798229301706	\N	\N	6	0	0	0	\N	\N	\N	f	\N	\N	\N	\N
17	01a2aed1-99cf-728c-9275-4c10084a0c1f	01a2aed1-aa50-7b35-81ca-cf8d396f346e	erp	order.placed	dead	deadLettered	1798229301712	1798229306978	\N	0	0	5	0	0	5f85eec99a8e061bad74	\N	\N	f	\N	LeaseExpired	Five leases in a row ran out before the agent settled the message.	\N
18	01a2aed1-ae95-747f-b9e2-248be8b6db22	01a2aed1-ae95-78fa-86fe-1c5577d837ee		nobody.listens	unrouted	unrouted	1798229307029	1798229307029	\N	\N	0	0	0	0	\N	\N	\N	f	\N	\N	\N	\N
20	01a2aed1-aeb5-7eb3-b2a3-1d632ca10f81	01a2aed1-aeb5-7662-963d-464bfa8d9bfc	mail	mail.due	m0	pending	1798229307061	1798229307061	\N	1	0	0	0	0	\N	\N	\N	f	\N	\N	\N	\N
23	01a2aed1-aebc-7e6b-b371-60405391bc99	01a2aed1-aebd-78a7-a93f-9a5ea4653ada	mail	mail.due	m0	deferred	1798229307069	1798229307069	\N	\N	1	0	0	0	\N	\N	\N	f	\N	\N	\N	\N
21	01a2aed1-aeba-7913-9d3c-220fe7329ec4	01a2aed1-aeba-7705-85f3-c233ade02f3a	mail	mail.due	m1	pending	1798229307066	1798229307066	\N	1	0	0	0	0	\N	\N	\N	f	\N	\N	\N	\N
25	01a2aed1-aec1-7346-8d87-6b2985fce1c4	01a2aed1-aec1-717b-80cd-8f0e30b605e1	mail	mail.due	m1	deferred	1798229307073	1798229307073	\N	\N	1	0	0	0	\N	\N	\N	f	\N	\N	\N	\N
19	01a2aed1-ae99-78b9-ad3b-2eda2d0b3ab9	01a2aed1-ae9a-7f4b-8008-0e9997cec3db	erp	order.placed	leased	processing	1798229307034	1798229307316	1798229309316	0	0	1	0	0	\N	\N	\N	f	\N	\N	\N	\N
\.


--
-- Data for Name: options; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.options (name, value) FROM stdin;
signing_key	b1bcaec3b506d638812b8d830d96cf72dccb3fda6b1252df458baf6be170b707a413f7a2682a4106f73a7c58fdf13891635c1452f8af71afc4154a978c421cb6
\.


--
-- Data for Name: rate_windows; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.rate_windows (key, used, ends_at) FROM stdin;
\.


--
-- Data for Name: sign_ins; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.sign_ins (id, user_id, complete, address, user_agent, created_at, last_seen_at) FROM stdin;
465b2bbae51559e8ae40ebadd4fb09e347e34b8c56453cdc23d781f708f858e9	6db0a949-7a28-405b-95c5-85c4503df967	t	127.0.0.1		1798229307162	1798229307175
\.


--
-- Data for Name: subscriptions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.subscriptions (event_type_id, endpoint_id, last_poll_at) FROM stdin;
order.placed	erp	\N
mail.due	mail	\N
\.


--
-- Data for Name: totals; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.totals (endpoint_id, event_type_id, status, count) FROM stdin;
erp	order.placed	completed	1
erp	order.placed	skipped	1
erp	order.placed	failed	2
erp	order.placed	deferred	6
erp	order.placed	deadLettered	1
	nobody.listens	unrouted	1
mail	mail.due	pending	2
mail	mail.due	deferred	2
erp	order.placed	pending	0
erp	order.placed	processing	1
\.


--
-- Data for Name: users; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.users (id, email, role, disabled, password_hash, issuer, subject, totp_secret, totp_step, recovery_codes, failed_attempts, locked_until, created_at, last_sign_in_at) FROM stdin;
8aabaa26-9445-4ab3-8845-9c054c701807	owner@example.com	owner	f	$argon2id$v=19$m=19456,t=2,p=1$yrT4mMdjB+HHwjWSLZd9og$JjaNKnribKD378qyDugEcJaWPVVIbTo+tw8s4SC7qrY	\N	\N	\N	0		0	\N	1798229301109	\N
6db0a949-7a28-405b-95c5-85c4503df967	factor@example.com	reader	f	$argon2id$v=19$m=19456,t=2,p=1$Sa8vY8EBHMeyTWVqJ5RS9w$nXKpOhvdPvIje8yStZBgs37UQuFbcX9TGOFqw21PTN4	\N	\N	67ebf87ea76d7d14f32d7b7758f369059253c5ac	59940976	ade401a3c0a833d0b5db725e796b453d70356cc096c0da481d7e82c6e1b7fed4 bdf4bfb6e1cb6d22824aa8eead75ce754abd2019ae8692c61098df22387e1c53 82e2d0cae981eba7cf7d49cfc3de8f14b0872eb307badcb9cee1c0558243d07f b26ff51e4da3d97dfdb537d7426e677cbb0d2f6eecd586e54e4c0041c6b5746e c4d54b59ace0121eb23ea1014c273484c2f21c67fa58614bff0577f286cf8767 dbc8f12595708cfb0369d2802eafa0d537b6c5e77c93e64a053d0c16d02b29fb 38c9e869a2a6a6d0c11f40c8102da8f7711643dcdb7d2cbf2c83283e9d5b49f8 9e4e6f78b94020746268585c33787b8631bd7f7c3b36f7976d06b06550e7ebc9 b4f63a8fa2f0dfd3223f3651cd715bf9c4aee7d060aa3603d25824244af9e0e1 e3058f6f68323788e708f57731224c9de42631253707bb8a889c29faf0719747	0	\N	1798229301422	1798229307149
\.


--
-- Name: audits_seq_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.audits_seq_seq', 13, true);


--
-- Name: history_seq_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.history_seq_seq', 13, true);


--
-- Name: messages_seq_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.messages_seq_seq', 25, true);


--
-- Name: _sqlx_migrations _sqlx_migrations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);


--
-- Name: activity activity_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.activity
    ADD CONSTRAINT activity_pkey PRIMARY KEY (step, at, endpoint_id);


--
-- Name: announcements announcements_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.announcements
    ADD CONSTRAINT announcements_pkey PRIMARY KEY (id);


--
-- Name: audits audits_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.audits
    ADD CONSTRAINT audits_pkey PRIMARY KEY (seq);


--
-- Name: classifications classifications_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.classifications
    ADD CONSTRAINT classifications_pkey PRIMARY KEY (message_seq, revision);


--
-- Name: credentials credentials_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.credentials
    ADD CONSTRAINT credentials_pkey PRIMARY KEY (id);


--
-- Name: endpoints endpoints_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.endpoints
    ADD CONSTRAINT endpoints_pkey PRIMARY KEY (id);


--
-- Name: event_types event_types_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.event_types
    ADD CONSTRAINT event_types_pkey PRIMARY KEY (id);


--
-- Name: events events_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);


--
-- Name: failed_sign_ins failed_sign_ins_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.failed_sign_ins
    ADD CONSTRAINT failed_sign_ins_pkey PRIMARY KEY (address, account_hash);


--
-- Name: failure_groups failure_groups_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.failure_groups
    ADD CONSTRAINT failure_groups_pkey PRIMARY KEY (id);


--
-- Name: group_trend group_trend_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.group_trend
    ADD CONSTRAINT group_trend_pkey PRIMARY KEY (group_id, at);


--
-- Name: history history_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (seq);


--
-- Name: job_items job_items_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.job_items
    ADD CONSTRAINT job_items_pkey PRIMARY KEY (job_id, message_seq);


--
-- Name: jobs jobs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);


--
-- Name: links links_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.links
    ADD CONSTRAINT links_pkey PRIMARY KEY (token_hash);


--
-- Name: message_words message_words_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.message_words
    ADD CONSTRAINT message_words_pkey PRIMARY KEY (rowid);


--
-- Name: messages messages_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (seq);


--
-- Name: options options_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.options
    ADD CONSTRAINT options_pkey PRIMARY KEY (name);


--
-- Name: rate_windows rate_windows_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.rate_windows
    ADD CONSTRAINT rate_windows_pkey PRIMARY KEY (key);


--
-- Name: sign_ins sign_ins_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sign_ins
    ADD CONSTRAINT sign_ins_pkey PRIMARY KEY (id);


--
-- Name: subscriptions subscriptions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (event_type_id, endpoint_id);


--
-- Name: totals totals_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.totals
    ADD CONSTRAINT totals_pkey PRIMARY KEY (endpoint_id, event_type_id, status);


--
-- Name: users users_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.users
    ADD CONSTRAINT users_pkey PRIMARY KEY (id);


--
-- Name: audits_by_action; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audits_by_action ON public.audits USING btree (action, at, seq);


--
-- Name: audits_by_actor; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audits_by_actor ON public.audits USING btree (actor, at, seq);


--
-- Name: audits_by_endpoint; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audits_by_endpoint ON public.audits USING btree (endpoint_id, at, seq);


--
-- Name: audits_by_event; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audits_by_event ON public.audits USING btree (event_id, at, seq);


--
-- Name: audits_by_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audits_by_time ON public.audits USING btree (at, seq);


--
-- Name: audits_via_mcp; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audits_via_mcp ON public.audits USING btree (at, seq) WHERE via_mcp;


--
-- Name: events_once; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX events_once ON public.events USING btree (publisher, idempotency_key) WHERE (idempotency_key IS NOT NULL);


--
-- Name: failed_sign_ins_by_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX failed_sign_ins_by_time ON public.failed_sign_ins USING btree (at);


--
-- Name: failure_groups_open; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX failure_groups_open ON public.failure_groups USING btree (((count + waiting)), id) WHERE (count > 0);


--
-- Name: history_by_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX history_by_id ON public.history USING btree (message_id);


--
-- Name: history_by_message; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX history_by_message ON public.history USING btree (message_seq, seq);


--
-- Name: jobs_active; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX jobs_active ON public.jobs USING btree (created_at) WHERE (state = ANY (ARRAY['trial'::text, 'running'::text]));


--
-- Name: jobs_by_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX jobs_by_time ON public.jobs USING btree (created_at);


--
-- Name: message_words_by_word; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX message_words_by_word ON public.message_words USING gin (words);


--
-- Name: messages_by_event; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX messages_by_event ON public.messages USING btree (event_id);


--
-- Name: messages_by_group; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX messages_by_group ON public.messages USING btree (group_id, enqueued_at, seq) WHERE (group_id IS NOT NULL);


--
-- Name: messages_by_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX messages_by_id ON public.messages USING btree (message_id);


--
-- Name: messages_by_job; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX messages_by_job ON public.messages USING btree (job_id) WHERE (job_id IS NOT NULL);


--
-- Name: messages_by_session; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX messages_by_session ON public.messages USING btree (session_id, enqueued_at, seq);


--
-- Name: messages_by_total; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX messages_by_total ON public.messages USING btree (endpoint_id, event_type_id, status, enqueued_at, seq);


--
-- Name: messages_deferred; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX messages_deferred ON public.messages USING btree (endpoint_id, session_id, place) WHERE (status = 'deferred'::text);


--
-- Name: messages_due; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX messages_due ON public.messages USING btree (due_at) WHERE (due_at IS NOT NULL);


--
-- Name: messages_leading; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX messages_leading ON public.messages USING btree (endpoint_id, session_id) WHERE (behind IS NOT NULL);


--
-- Name: messages_ready; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX messages_ready ON public.messages USING btree (endpoint_id, seq) WHERE ((status = 'pending'::text) AND (due_at IS NULL));


--
-- Name: messages_ready_by_type; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX messages_ready_by_type ON public.messages USING btree (endpoint_id, event_type_id, seq) WHERE ((status = 'pending'::text) AND (due_at IS NULL));


--
-- Name: sign_ins_by_user; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX sign_ins_by_user ON public.sign_ins USING btree (user_id, created_at);


--
-- Name: users_external; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX users_external ON public.users USING btree (issuer, subject);


--
-- Name: users_local; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX users_local ON public.users USING btree (email) WHERE (issuer IS NULL);


--
-- PostgreSQL database dump complete
--


