# No attack. The RSU's log is then not recorded, unless `federation.record` asks for it.
name: none
