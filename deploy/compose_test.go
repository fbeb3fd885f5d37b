package deploy

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

func TestCompose(t *testing.T) {
	var project struct {
		Services map[string]struct {
			Command []string
			Grace   string `json:"stop_grace_period"`
			Build   *struct{ Context, Dockerfile string }
			Volumes []struct{ Type, Source string }
			Ports   []struct {
				HostIP string `json:"host_ip"`
			}
		}
	}
	config := run(t, "docker-compose", "--file", "compose/compose.yaml", "--profile", "cli", "config", "--format", "json")
	if err := json.Unmarshal(config, &project); err != nil {
		t.Fatal(err)
	}
	for name, service := range project.Services {
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes a port beyond loopback", name)
			}
		}
		var paths []string
		if service.Build != nil {
			paths = append(paths, filepath.Join(service.Build.Context, service.Build.Dockerfile))
		}
		for _, volume := range service.Volumes {
			if volume.Type == "bind" {
				paths = append(paths, volume.Source)
			}
		}
		for _, path := range paths {
			if _, err := os.Stat(path); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	worker := project.Services["worker"]
	checkGrace(t, worker.Command, duration(t, worker.Grace))
}
