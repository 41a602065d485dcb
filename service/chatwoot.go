package service

import "github.com/deputy/deputy/service/internal/chatwoot"

// ChatwootConfig makes the service an agent bot of one Chatwoot account.
// Its fields are URL, Account, TokenEnv, SecretEnv and Tenant.
type ChatwootConfig = chatwoot.Config

// Chatwoot is that agent bot. Package server hands it the webhooks.
type Chatwoot = chatwoot.Bot

// Chatwoot returns the agent bot, or nil if none is configured.
func (s *Service) Chatwoot() *Chatwoot { return s.chatwoot }

func (s *Service) openChatwoot(config ChatwootConfig) (*Chatwoot, error) {
	bot, err := chatwoot.New(s, config)
	if err == nil {
		s.addHealthCheck("chatwoot", bot.Healthy)
	}
	return bot, err
}
