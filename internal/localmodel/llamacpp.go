package localmodel

import "fmt"

var llamaServer = engine{provider: "llamacpp", healthPath: "/health", command: func(j job) (args, env []string) {
	return []string{
		"--model", j.file, "--alias", j.name, "--host", j.host, "--port", j.port,
		"--ctx-size", fmt.Sprint(contextWindow), "--parallel", "1", "--cache-ram", "1024",
		"--temp", fmt.Sprint(temperature), "--n-predict", fmt.Sprint(maxReply),
		"--jinja", "--reasoning", "off", "--no-slots", "--no-webui",
	}, []string{"LLAMA_API_KEY=" + j.key} // arguments show in the list of processes
}}
