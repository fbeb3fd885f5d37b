package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

var client = &http.Client{
	Timeout: 15 * time.Second,
	// Following a redirect would drop the body, or hand it to a host that the file does not name.
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// CheckWebhook fails if the URL still has a variable in it, as pipeline.Load leaves one that is not set.
func CheckWebhook(webhook string) error {
	if _, rest, unset := strings.Cut(webhook, "${"); unset {
		name, _, _ := strings.Cut(rest, "}")
		return fmt.Errorf("alerts.webhook: the environment variable %s is not set: export it, or no alert can be posted", name)
	}
	return nil
}

// Post tries once to deliver a message. Its errors hold no part of the URL, which is a secret.
func Post(ctx context.Context, webhook string, m Message) error {
	if err := CheckWebhook(webhook); err != nil {
		return err
	}
	body, err := json.Marshal(m.Body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, webhook, bytes.NewReader(body))
	if err != nil {
		return errors.New("alerts.webhook is not a URL")
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", m.ID)
	response, err := client.Do(request)
	if err != nil {
		return errors.New("the webhook cannot be reached" + causeIn(err.Error()))
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered with the status %d", response.StatusCode)
	}
	return nil
}
