SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.audit_decisions (
    seq bigint NOT NULL,
    decision_id text NOT NULL COLLATE pg_catalog."C",
    event_hash bigint NOT NULL,
    event_id text NOT NULL,
    replay_id text NOT NULL COLLATE pg_catalog."C",
    decided_at_us bigint NOT NULL,
    outcome text NOT NULL,
    reason_code text NOT NULL,
    policy_fingerprint text NOT NULL COLLATE pg_catalog."C",
    model text,
    terms text COLLATE pg_catalog."C",
    body text NOT NULL
)
WITH (toast_tuple_target='8160');
CREATE SEQUENCE public.audit_decisions_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.audit_decisions_seq_seq OWNED BY public.audit_decisions.seq;
CREATE TABLE public.audit_policies (
    fingerprint text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    version text NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.audit_receipts (
    receipt_id text NOT NULL COLLATE pg_catalog."C",
    event_hash bigint NOT NULL,
    event_id text NOT NULL,
    at_us bigint NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.audit_version (
    version_num character varying(32) NOT NULL
);
ALTER TABLE ONLY public.audit_decisions ALTER COLUMN seq SET DEFAULT nextval('public.audit_decisions_seq_seq'::regclass);
INSERT INTO public.audit_decisions VALUES (1, 'd-old-None', -534033219097124653, 'old', '', 1799064000000000, 'block', 'bad', 'f1', 'm', '0252cd1e89ce1d6c4a309c7cfae3453c6688279df6c3fe7710c523d5', '{"decision_id": "d-old-None", "event_id": "old", "outcome": "block", "verdict": "block", "reason_code": "bad", "decided_at": "2027-01-04T12:00:00Z", "policy": {"name": "bot", "version": "1", "fingerprint": "f1"}, "scorer_version": "0", "model": "m", "metadata": {"user": {"id": 7}}}');
INSERT INTO public.audit_decisions VALUES (2, 'sha256:7448b08d170e730f9b405a3e84181d8ebc633dc2cd3c80918be9b4c3427610aa', -534033219097124653, 'old', 'sha256:96229c0a1dcb79d7d50913f882e3144961b5616140ded9ab844bd685e08e3a30', 1799064000000000, 'allow', 'ok', 'f1', NULL, 'ff001ad489ce1d6c4a309c7cfae3453cd40db0cb', '{"decision_id": "d-old-r\u0000", "event_id": "old", "outcome": "allow", "verdict": "allow", "reason_code": "ok", "decided_at": "2027-01-04T12:00:00Z", "policy": {"name": "bot", "version": "1", "fingerprint": "f1"}, "scorer_version": "0", "replay_id": "r\u0000"}');
INSERT INTO public.audit_policies VALUES ('f1', 'bot', '1', '{"name": "bot", "version": "1", "fingerprint": "f1", "document": {"policy": {"quality-scorer": {"min_output_chars": 20}}}}');
INSERT INTO public.audit_receipts VALUES ('4a19ddd1a4b1fe2d3711a524483ced49', -534033219097124653, 'old', 1799064020000000, '{"event_id": "old", "at": "2027-01-04T12:00:20Z", "delivered": "nothing", "cause": "timeout"}');
INSERT INTO public.audit_version VALUES ('1');
SELECT pg_catalog.setval('public.audit_decisions_seq_seq', 2, true);
ALTER TABLE ONLY public.audit_decisions
    ADD CONSTRAINT audit_decisions_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.audit_policies
    ADD CONSTRAINT audit_policies_pkey PRIMARY KEY (fingerprint);
ALTER TABLE ONLY public.audit_receipts
    ADD CONSTRAINT audit_receipts_pkey PRIMARY KEY (receipt_id);
ALTER TABLE ONLY public.audit_version
    ADD CONSTRAINT audit_version_pkc PRIMARY KEY (version_num);
CREATE INDEX audit_decisions_by_event ON public.audit_decisions USING btree (event_hash);
CREATE UNIQUE INDEX audit_decisions_by_id ON public.audit_decisions USING btree (decision_id);
CREATE INDEX audit_decisions_by_time ON public.audit_decisions USING btree (replay_id, decided_at_us, seq, terms);
CREATE INDEX audit_receipts_by_event ON public.audit_receipts USING btree (event_hash);
