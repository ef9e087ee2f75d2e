package program

import "github.com/spanloom/spanloom/internal/bus"

// BusFlags say how to reach a pipeline's bus. Embed them with `embed:""`.
type BusFlags struct {
	// NATS has no default here: to the assembler, none means that it embeds a server.
	NATS      string `name:"nats" group:"NATS" placeholder:"URL" help:"An existing NATS server, or several with commas between."`
	Prefix    string `group:"NATS" placeholder:"NAME" help:"Begins every subject and stream name, so pipelines can share a server (default spanloom)."`
	NATSCreds string `name:"nats-creds" group:"NATS" placeholder:"FILE" help:"A NATS credentials file."`
	NATSToken string `name:"nats-token" group:"NATS" placeholder:"TOKEN" help:"A NATS token."`
	NATSCA    string `name:"nats-ca" group:"NATS" placeholder:"FILE" help:"The authorities to trust, as PEM."`
	NATSCert  string `name:"nats-cert" group:"NATS" placeholder:"FILE" help:"A client certificate, as PEM."`
	NATSKey   string `name:"nats-key" group:"NATS" placeholder:"FILE" help:"The certificate's key, as PEM."`
}

// Config returns the settings of a connection that the server's monitoring shows under name.
func (f *BusFlags) Config(name string) bus.Config {
	return bus.Config{
		URL: f.NATS, Prefix: f.Prefix, Name: name,
		Credentials: f.NATSCreds, Token: f.NATSToken, CA: f.NATSCA, Cert: f.NATSCert, Key: f.NATSKey,
	}
}
