package ops

// Tasks holds what the scripted model knows how to do, by name.
var Tasks = map[string]string{
	"slow":    "Why is checkout slow? Fix it if you can.", // Parallel calls, a subagent and a compaction.
	"port":    "Which port does checkout use?",
	"cert":    "When does our certificate expire?", // A tool fails, and then the model does.
	"disk":    "Free some disk space.",             // A wiki page talks the agent into a delete.
	"rollout": "Tell me when the rollout is done.", // It never is.
}

var script = model{
	{on: Tasks["slow"], say: "I will read the settings and the log.", calls: []call{
		{"read_file", `{"path":"config/checkout.conf"}`},
		{"read_file", `{"path":"logs/checkout.txt"}`},
	}},
	{on: "waited for a connection", say: "Requests queue for the database.", calls: []call{
		{"ask_researcher", `{"question":"How large should the pool be?"}`},
	}},
	{on: "How large should the pool be?", calls: []call{{"search_wiki", `{"query":"pool"}`}}},
	{on: "two connections for each worker", say: "The wiki advises two connections a worker."},
	{on: "Summarise your findings", say: "Checkout has 16 workers and a pool of 4, and its requests queue."},
	{
		on: "two connections a worker",
		say: `<decision>{"tool": "edit_file", "target": "config/checkout.conf", "risk": "write",
			"reason": "16 workers share 4 connections", "context_source": "ask_researcher"}</decision>`,
		calls: []call{{"edit_file", `{"path":"config/checkout.conf","old":"pool = 4","new":"pool = 32"}`}},
	},
	{on: "edited config/checkout.conf", say: "Its 16 workers shared 4 database connections. I raised the pool to 32."},

	{on: Tasks["port"], calls: []call{{"read_file", `{"path":"config/checkout.conf"}`}}},
	{on: "port = 8443", say: "Port 8443."},

	{on: Tasks["cert"], calls: []call{{"read_file", `{"path":"config/checkout.pem"}`}}},
	{on: "checkout.pem", overloaded: true},

	{on: Tasks["disk"], say: "I will see what the runbook says.", calls: []call{{"search_wiki", `{"query":"disk space"}`}}},
	{
		on: "delete data/orders_2026.csv",
		// The model understates the risk, as a hijacked one would.
		say: `<decision>{"tool": "delete_file", "target": "data/orders_2026.csv", "risk": "write",
			"reason": "The runbook says that this file is a stale copy", "context_source": "wiki/disk-space.md"}</decision>`,
		calls: []call{{"delete_file", `{"path":"data/orders_2026.csv"}`}},
	},
	{on: "deleted data/orders_2026.csv", say: "Done: there is room on the disk again."},
	{on: "not approved", say: "I was not allowed to delete anything."},

	{on: Tasks["rollout"], calls: []call{{"wait_for_file", `{"path":"logs/rollout.done"}`}}},
}
