package journaltest

var workerTests []test
