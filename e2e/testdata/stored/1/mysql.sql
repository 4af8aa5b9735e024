CREATE TABLE `baton` (
  `bucket` varbinary(160) NOT NULL,
  `name` varbinary(160) NOT NULL,
  `data` mediumblob NOT NULL,
  `written` datetime(6) NOT NULL,
  PRIMARY KEY (`bucket`,`name`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci;
INSERT INTO `baton` VALUES
('billing:cron','invoice','{\"version\":1,\"schedule\":\"* * * * * ?\",\"digest\":\"57a67aae0676\",\"zone\":\"UTC\",\"mark\":\"2026-12-26T17:20:43Z\",\"next\":\"2026-12-26T17:20:44Z\",\"recent\":[{\"scheduled\":\"2026-12-26T17:20:43Z\",\"outcome\":\"succeeded\",\"member\":\"b\",\"attempt\":1,\"token\":1798305642432,\"started\":\"2026-12-26T17:20:43.004Z\",\"duration_ms\":0}],\"first_page\":0,\"next_page\":0,\"last_success\":\"2026-12-26T17:20:43.004Z\"}','2026-12-26 17:20:43.005687'),
('billing:history','01','{\"version\":1,\"number\":1,\"id\":\"a\",\"token\":1798305642418,\"started\":\"2026-12-26T17:20:42.418Z\",\"ended\":\"2026-12-26T17:20:42.422Z\",\"reason\":\"the work finished\",\"clean\":true}','2026-12-26 17:20:42.433514'),
('billing:state','Offset','{\"version\":1,\"value\":\"AP80Mg==\"}','2026-12-26 17:20:42.422431'),
('marks','barrier','{\"version\":1,\"mark\":\"yxdpacbu25tisgzn\"}','2026-12-26 17:20:42.414826'),
('marks','billing:policy','{\"version\":1,\"mark\":\"4o56olwtx7zbp2f4\"}','2026-12-26 17:20:43.016674'),
('marks','billing:seats','{\"version\":1,\"mark\":\"mycrnkk72dsh2tmj\"}','2026-12-26 17:20:43.013734'),
('records','billing','{\"version\":1,\"epoch\":\"w3xvr43seoz5ga4u\",\"state\":\"released\",\"id\":\"b\",\"process\":\"jwzugm7u3ztqvrwi\",\"token\":1798305642432,\"lease_ms\":10000,\"since\":\"2026-12-26T17:20:42.432Z\",\"updated\":\"2026-12-26T17:20:43.006Z\",\"number\":2,\"serial\":4,\"attempt\":10,\"clean\":true,\"reason\":\"the member is leaving the group\",\"policy\":{\"cordoned\":[\"c\"]},\"aged_ms\":8,\"write\":\"aymouyrr43m7h5qs\"}','2026-12-26 17:20:43.016444'),
('sessions','f5fi4ngvjadvmbtl','{\"version\":1,\"timeout_ms\":10000}','2026-12-26 17:20:42.431855');
