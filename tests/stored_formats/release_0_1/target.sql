BEGIN TRANSACTION;
CREATE TABLE "_rowgate_runs" ("read_id" TEXT, "pipeline" TEXT, "run_id" TEXT, "scope" TEXT, "logic" TEXT, "kind" TEXT, "read_at" TEXT, "loaded_at" TEXT, "window_start" TEXT, "window_end" TEXT, "saved_cursor" TEXT, "rows_read" INTEGER, "rows_loaded" INTEGER, "rows_rejected" INTEGER, "rows_skipped" INTEGER, "details" TEXT, "target" TEXT, "position" INTEGER, "voided" INTEGER, "format" INTEGER, PRIMARY KEY ("read_id"));
INSERT INTO "_rowgate_runs" VALUES('20270102T095723.300402-95f3a2','stock','first','34e824126c95:cf1cbb66a638','2ea86c62c431','plain','2027-01-02T09:57:23.300402Z','2027-01-02T09:57:23.385160Z',NULL,NULL,NULL,2,1,1,0,'{"files":[{"name":"inbox/a.csv","size":19,"modified":1798883843.1540372,"digest":"efe5fd3c7f4b91a37386d2ce55c604ab"}]}','stock',0,0,1);
CREATE TABLE "stock" ("sku" TEXT, "qty" INTEGER);
INSERT INTO "stock" VALUES('a',1);
COMMIT;
