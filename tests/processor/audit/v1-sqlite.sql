BEGIN TRANSACTION;
CREATE TABLE audit_decisions (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	decision_id TEXT NOT NULL, 
	event_hash BIGINT NOT NULL, 
	event_id TEXT NOT NULL, 
	replay_id TEXT NOT NULL, 
	decided_at_us BIGINT NOT NULL, 
	outcome TEXT NOT NULL, 
	reason_code TEXT NOT NULL, 
	policy_fingerprint TEXT NOT NULL, 
	model TEXT, 
	terms TEXT, 
	body TEXT NOT NULL
);
INSERT INTO "audit_decisions" VALUES(1,'d-old-None',-534033219097124653,'old','',1799064000000000,'block','bad','f1','m','0252cd1e89ce1d6c4a309c7cfae3453c6688279df6c3fe7710c523d5','{"decision_id": "d-old-None", "event_id": "old", "outcome": "block", "verdict": "block", "reason_code": "bad", "decided_at": "2027-01-04T12:00:00Z", "policy": {"name": "bot", "version": "1", "fingerprint": "f1"}, "scorer_version": "0", "model": "m", "metadata": {"user": {"id": 7}}}');
INSERT INTO "audit_decisions" VALUES(2,'sha256:7448b08d170e730f9b405a3e84181d8ebc633dc2cd3c80918be9b4c3427610aa',-534033219097124653,'old','sha256:96229c0a1dcb79d7d50913f882e3144961b5616140ded9ab844bd685e08e3a30',1799064000000000,'allow','ok','f1',NULL,'ff001ad489ce1d6c4a309c7cfae3453cd40db0cb','{"decision_id": "d-old-r\u0000", "event_id": "old", "outcome": "allow", "verdict": "allow", "reason_code": "ok", "decided_at": "2027-01-04T12:00:00Z", "policy": {"name": "bot", "version": "1", "fingerprint": "f1"}, "scorer_version": "0", "replay_id": "r\u0000"}');
CREATE TABLE audit_policies (
	fingerprint TEXT NOT NULL, 
	name TEXT NOT NULL, 
	version TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (fingerprint)
);
INSERT INTO "audit_policies" VALUES('f1','bot','1','{"name": "bot", "version": "1", "fingerprint": "f1", "document": {"policy": {"quality-scorer": {"min_output_chars": 20}}}}');
CREATE TABLE audit_receipts (
	receipt_id TEXT NOT NULL, 
	event_hash BIGINT NOT NULL, 
	event_id TEXT NOT NULL, 
	at_us BIGINT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (receipt_id)
);
INSERT INTO "audit_receipts" VALUES('4a19ddd1a4b1fe2d3711a524483ced49',-534033219097124653,'old',1799064020000000,'{"event_id": "old", "at": "2027-01-04T12:00:20Z", "delivered": "nothing", "cause": "timeout"}');
CREATE TABLE audit_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT audit_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "audit_version" VALUES('1');
CREATE UNIQUE INDEX audit_decisions_by_id ON audit_decisions (decision_id);
CREATE INDEX audit_decisions_by_event ON audit_decisions (event_hash);
CREATE INDEX audit_decisions_by_time ON audit_decisions (replay_id, decided_at_us, seq, terms);
CREATE INDEX audit_receipts_by_event ON audit_receipts (event_hash);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('audit_decisions',2);
COMMIT;
