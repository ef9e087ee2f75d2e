package otlp_test

import (
	"fmt"
	"log"

	"github.com/spanloom/spanloom/pkg/sinks/otlp"
)

func ExampleNew() {
	exporter, err := otlp.New(otlp.Config{URL: "grpc://localhost", Profile: "jaeger", Content: otlp.ContentAttributes})
	if err != nil {
		log.Fatal(err)
	}
	defer exporter.Close()
	fmt.Println(exporter.Endpoint())
	// Output: grpc://localhost:4317
}
