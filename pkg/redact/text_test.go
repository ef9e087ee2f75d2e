package redact_test

import (
	"strings"
	"testing"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
)

// Put together here, so that no scanner takes this file for a leak.
var (
	canary = "sk-" + "ant-api03-Zq8Lw2canary7Xv4Tn9Rb"
	random = strings.Repeat("Zq8Lw2Xv4T", 4)
)

// In each case, what stands between « and » must be masked, and nothing else.
var secrets = []string{
	"«sk-" + random[:12] + "»", "key «" + canary + "», twice «" + canary + "».",
	"«ghp_" + random + "» «github_pat_11" + random + "» «xoxb-" + "1234-" + random + "» «hf_" + random + "»",
	"«AKIA" + "IOSFODNN7EXAMPLE» «AIza" + random + "» «sk_live_" + random + "» «ya29." + random + "»",
	"post to https://«hooks.slack.com/services/" + "T000/B000/" + random + "»",
	`log\n«` + canary + `» q=a%20«` + canary + `» 한글«` + canary + "»",
	"\x1b[1;31m«" + canary + "»\x1b[0m glued«sk-" + random + "»",
	"Authorization: Bearer «abc.def-123»", "authorization: Basic «dXNlcjpwYXNz»", "with bearer «abc123XYZ».",
	`curl -H 'X-Api-Key: «abc123»' -u admin:«hunter2» --password «hunter2» --token=«t» x`,
	"Cookie: «a=1; sid=xyz»\nHost: h",
	"jwt «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln-_x».",
	"a\n«-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----»\nb",
	"«-----BEGIN OPENSSH PRIVATE KEY-----\nb3Bl, and no end»",
	"postgres://app:«p@ss/word»@db.example.com:5432/x", "redis://:«pw»@h", "amqp://app:«pw»@mq.example.com/a", "mysql://u:«a/b#c»@h/db", "https://«" + random + "»@github.com/o/r",
	"export DB_PASSWORD=«a&b,c» OTHER=1", "AWS_SECRET_ACCESS_KEY=«wJal/rXU+tn»", "STRIPE_KEY=«abc»", "MYSQL_PWD=«x»",
	"GET /x?a=1&access_token=«abc»&b=2", "Server=h;Password=«pw»;Database=d",
	`PASSWORD="«two words»" x`, `{'api_key': '«abc»', 'n': 1}`, `cut {\"secret\":\"«a\\\"b»\",`, `env["API_TOKEN"] = "«abc»"`,
	"db:\n  password: «swordfish»\n  host: h", "API key: «abc123»", `credentials: «{"u": "a"}» next`, "token: «abcdef»",
	"**Password:** «hunter2», **API key**: «abc123» and `secret`: «x1»", `api_key: str = "«abc»"`, "<user>a</user><password>«two words»</password>",
	"mysql -u root -p«hunter2» db", "sshpass -p '«a b»' ssh -p 22 h", "docker login -u me -p «hunter2» r.example",
	"CREATE USER a WITH PASSWORD '«pw»'; ALTER USER b IDENTIFIED BY '«pw»'", "https://a.blob.core.windows.net/c?sv=2024&sig=«aB3%2Bx%3D»&sp=r",
	"«dckr_pat_" + random + "» «sbp_" + random + "» «csk-" + strings.ToLower(random) + "»",
	"env:\n- name: DB_PASSWORD\n  value: «two words» # set\n- name: HOME\n  value: /root\n- name: \"API_TOKEN\"\r\n  value: \"«abc»\"",
	" - name: DB_PASSWORD # main\n-  value: «old1»\n+  value: «new»", "7\t- name: DB_PASSWORD\n8\t  value: «swordfish»",
	"Name: /app/secret\nType: SecureString\nValue: «abc»", "[{name: DB_PASSWORD, value: «abc»}, {value: 1}]", `<add key="ApiKey" value="«abc»"/>`,
	"- name: DB_PASSWORD\n  value: >-\n    «one\n\n    two»\n- name: x", "password: |\n  «swordfish»\nhost: h",
	"aws ssm put-parameter --name /app/db_password --type SecureString --value «swordfish»", "az keyvault secret set --name 'api-key' --value=«abc123»",
	"ParameterKey=DBPassword,ParameterValue=«abc123» ParameterKey=Size,ParameterValue=10", "ENV API_TOKEN «abc123»\nENV HOME /root",
	"machine h.example login ci password «swordfish»", "echo 'machine h.example\n  login ci\n  password «swordfish»' > .netrc",
	"password: |2-\n   «abc»\nhost: h", "password: | # main\n  «abc»\nhost: h",
	"db:\n  password: «hunter2 and more» # main\n  secret: «!!binary aGVsbG8=»\n  token: «&main abc»\n  api_key: «abc1», port: 1",
	"PASSWORD=«Word(123)» x", "DB_PASSWORD=«my_word(a)»", "password: «word(abc)»", "password = «Word(123)»", "f(password=«Word(1)»)", "--password «Word()»",
	"mail «jo.doe+x@mail.example.co.uk», «josé@example.com» or «li@163.com».",
	"cards «4111111111111111», «4111 1111 1111 1111» 12/27, «5500-0000-0000-0004» and «378282246310005».",
}

var ordinary = []string{
	"The token limit was reached, so keep the password secret.", "unexpected token: identifier expected", "invalid token: expired",
	"read password: permission denied", "max_tokens=4096 input_tokens: 12 totalTokens=7 tokenizer=cl100k token_type=bearer",
	"git@github.com:org/repo.git ssh://git@github.com/org/repo scp me@host.example.com:/tmp", "pkg@1.2.3 @scope/pkg@1.2.3-beta.rc mod@v0.1.0 logo@2x.png @mention",
	"1788214465233 1788214465233000 1788214465233000000 9007199254740993 4111111111111112 0.4111111111111111 2027-01-02T02:14:07Z",
	"947851e2-a15a-4de8-8375-46e9cddb5c8f 40000000-0000-4000-8000-000000000002 6f3ba9b0c1d2e3f405162738495a6b7c8d9e0f1a toolu_01ExTXf2amwZovJCecSWQFhy",
	"task-1234567890123456 risk-assessment-2027-final sk-learn-is-a-library hf_hub_download npm_config_registry ASIAN MARKETS",
	"http://localhost:8080/a@b http://[::1]:80/x https://user@example.com/x", "the bearer of bad news, bearer authentication",
	`token = get_token() password = os.environ["X"] if token == other`, "TOKEN=$GITHUB_TOKEN PASSWORD=${DB} SECRET=$(cat f) PWD=/home/x",
	"--- PASS: TestFoo", "Pass --token to log in, or --password-stdin now; docker run -u 1000:1000 x", "secret_name=db password_file=/run/x has_password=true",
	"**Token:** the unit of text. **Token**: a word or part", "use <token> or <b>this</b>", "input('Enter password ')", "sig=SIGKILL",
	"mysql -p db; mkdir -p a; find . -print; docker run --name mysql -p3306:3306 x",
	"- name: DB_PASSWORD\n  valueFrom:\n    configMapKeyRef: {name: db}\n- name: MAX_TOKENS\n  value: 4096\n- name: TOKEN\n  value: $(OTHER)",
	`token = next(tokens) secret=token_hex(32) token=getToken(user1) password=input("a") TOKEN=os.getenv("T") password: System.getenv(NAME)`,
	"aws ssm put-parameter --name /app/region --value north", "ENV TOKEN\nRUN make", "The login and password are wrong",
	"-----BEGIN CERTIFICATE-----", "안녕하세요 🙂 \\u0000",
}

var unmark = strings.NewReplacer("«", "", "»", "")

func masked(marked string) string {
	for strings.Contains(marked, "«") {
		before, rest, _ := strings.Cut(marked, "«")
		_, after, _ := strings.Cut(rest, "»")
		marked = before + redact.Mask + after
	}
	return marked
}

func TestSecretsInTextAreMaskedAndOrdinaryTextIsNot(t *testing.T) {
	r := redact.Default()
	for _, marked := range append(secrets, ordinary...) {
		text, want := unmark.Replace(marked), masked(marked)
		if got := r.Text(text); got != want {
			t.Errorf("Text(%q)\n got %q\nwant %q", text, got, want)
		}
		if got, want := inputs(r, `[`+string(events.Quote(text))+`]`), `[`+string(events.Quote(want))+`]`; got != want {
			t.Errorf("in JSON\n got %s\nwant %s", got, want)
		}
	}
}

func TestNeighboursAndKeysGiveSecretsAway(t *testing.T) {
	r := redact.Default()
	for text, want := range map[string]string{
		`["psql", "--password", "pw", "--token", "--host", "h"]`:         `["psql", "--password", "«»", "--token", "--host", "h"]`,
		`[["Authorization","Basic dTpw"],["password","user"]]`:           `[["Authorization","«»"],["password","user"]]`,
		`{"card":4111111111111111,"card_id":4111111111111111,"cards":2}`: `{"card":"«»","card_id":4111111111111111,"cards":2}`,
	} {
		if got := inputs(r, text); got != masked(want) {
			t.Errorf("got %s\nwant %s", got, masked(want))
		}
	}
	b := events.Body{Attrs: events.Attrs{events.Int("payment.card", int64(4111111111111111)), events.Int("order", int64(4111111111111111))}}
	if r.Body(&b); b.Attrs[0].Value.String() != redact.Mask || b.Attrs[1].Value.Type() != events.IntType {
		t.Errorf("got %v", b.Attrs)
	}
}

func TestTextIsRepaired(t *testing.T) {
	if got, want := redact.Default().Text("한글"[:4]+" \xff a\x00b"), "한\uFFFD \uFFFD a␀b"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestIdentitiesStayDistinct(t *testing.T) {
	r := redact.Default()
	a, b := r.Identity("a@example.com"), r.Identity("b@example.com")
	if a == b || strings.Contains(a, "example") || r.Identity(a) != a || r.Identity("a@example.com") != a || r.Identity("alice") != "alice" {
		t.Errorf("got %q and %q", a, b)
	}
	if long := strings.Repeat("x", 300); r.Identity(long+"a") == r.Identity(long+"b") {
		t.Error("long identities collide")
	}
}

func TestConfiguredRulesMaskOrHash(t *testing.T) {
	config := redact.Config{
		Keys: []string{"ssn"}, Patterns: []string{`\d{4}`, `[A-Z]{8}`},
		HashKeys: []string{"customer_id"}, HashPatterns: []string{`\w+@corp\.example`}, HashKeyEnv: "TEST_HASH_KEY",
	}
	t.Setenv("TEST_HASH_KEY", "one")
	r := must(t, config)
	got := inputs(r, `{"user_SSN":1,"customerId":"a@corp.example","note":"a@corp.example pin 1234 sk-`+`Zq8Lw1234Xv4Tn9Rb"}`)
	hash := r.Identity("a@corp.example")
	if want := masked(`{"user_SSN":"«»","customerId":"` + hash + `","note":"` + hash + ` pin «» «»"}`); got != want || inputs(r, got) != got {
		t.Errorf("got %s\nwant %s", got, want)
	}
	t.Setenv("TEST_HASH_KEY", "two")
	if must(t, config).Text("a@corp.example") == hash {
		t.Error("the hash does not depend on its key")
	}
}

func TestBadConfigIsRefused(t *testing.T) {
	for cause, config := range map[string]redact.Config{
		"max_chars": {MaxChars: -1}, "missing closing": {Patterns: []string{"("}}, "empty text": {Patterns: []string{"a*"}},
		"no letters": {Keys: []string{"_"}}, "needs hash_key_env": {HashKeys: []string{"a"}}, "not set": {HashKeyEnv: "TEST_UNSET_KEY"},
	} {
		if _, err := redact.New(config); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

// Each of these would outlast the test's timeout if a detector read on to the end from every cue.
func TestRepeatedCuesTakeLinearTime(t *testing.T) {
	r := redact.Default()
	for _, unit := range []string{
		"sk-", "eyJ-", "eyJ", "a@", "a.", "://", "://a:", "token:", "token=1,", "token=$(", "token=a(", "token:a.", "token={", `token="`, "--a", "--token-",
		"4111 ", "-BEGIN ", "bearer ", " -u ", " -u [", " -u \"", "[", `\`, "***", " ", "key :", "tokens=[1,", "tokens:1/", "--token a(",
		"://a:b@/", "://a:b@c,", "token=$A,", "token=1", "tokens=1.", "token:a,", "token: a,", "token={},", "token=true,", "cookie:a=b; ", "@a.", "@a-", "a.@",
		"<token>", "a>", "*", "*:", "mysql -p", " login -p ", "password '", "password ',", `token: a = "`,
		"value:", "name: token\nvalue: a ", "key:token\nvalue: 1", "token: |\n ", "tokens_x: |\n 1", "token=a(1)", "token: | #", "\ntoken: a1 b",
		"ENV ", "ord ", " password ", "--value ", "--name token --value 1 ",
	} {
		text := strings.Repeat(unit, 400_000/len(unit))
		t.Run(unit, func(t *testing.T) {
			if once := r.Text(text); r.Text(once) != once {
				t.Error("it is masked again")
			}
		})
	}
}

func TestAllThatFollowsTooManySecretsIsHidden(t *testing.T) {
	r := must(t, redact.Config{Patterns: []string{`ACME-\d`}})
	for _, unit := range []string{"a@b.cc ", "ACME-1 "} {
		if got := r.Text(strings.Repeat(unit, 70_000) + "the end"); strings.Contains(got, unit) || !strings.HasSuffix(got, redact.Mask) {
			t.Errorf("%s: it ends in %q", unit, got[max(len(got)-40, 0):])
		}
	}
}

func must(t testing.TB, config redact.Config) *redact.Redactor {
	t.Helper()
	r, err := redact.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func inputs(r *redact.Redactor, payload string) string {
	b := events.Body{Inputs: events.JSON(payload)}
	r.Body(&b)
	return string(b.Inputs)
}
