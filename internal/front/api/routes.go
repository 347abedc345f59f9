package api

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
)

const (
	anyone        = access.AnyUser
	management    = access.Management
	policymaker   = access.Policymaker
	monitoring    = access.Monitoring
	administrator = access.Administrator
)

func (s *Server) ownRoutes() []Route {
	return slices.Concat(s.nodeRoutes(), accessRoutes(), clientRoutes(), topologyRoutes(), messageRoutes(), absentRoutes(),
		pauseRoutes(), scheduleRoutes(), topicRoutes(),
		limitRoutes(), parameterRoutes(), linkRoutes(),
		perVHost("holes", management, listing(admin.Operator.Holes)),
		perVHost("attention", management, operating(s.attention)),
		perVHost("discards", management, operating(listDiscards)),
		perVHost("discard-counts", management, operating(countDiscards)),
		perVHost("find", management, operating(find)))
}

// perVHost returns a GET for all virtual hosts, and one for each.
func perVHost(path string, rank access.Rank, handle func(*Call) error) []Route {
	return []Route{{"GET /api/" + path, rank, handle}, {"GET /api/" + path + "/{vhost}", rank, handle}}
}

func (s *Server) nodeRoutes() []Route {
	return []Route{
		{"GET /healthz", public, checkUp},
		{"GET /readyz", public, s.checkReady},
		{"GET /metrics", monitoring, s.metrics},
		{"GET /metrics/per-object", monitoring, s.perObjectMetrics},
		{"GET /metrics/detailed", monitoring, s.detailedMetrics},
		{"GET /debug/pprof", administrator, listProfiles},
		{"GET /debug/pprof/{profile}", administrator, sendProfile},

		{"GET /api/overview", management, operating(s.overview)},
		{"GET /api/history", monitoring, operating(history)},
		{"GET /api/blobs", monitoring, s.blobUsage},
		{"GET /api/cluster", management, s.showCluster},
		{"GET /api/cluster-name", management, s.showClusterName},
		{"PUT /api/cluster-name", administrator, operating(setClusterName)},
		{"GET /api/nodes", monitoring, s.listNodes},
		{"GET /api/nodes/{name}", monitoring, s.showNode},
		{"GET /api/nodes/{name}/memory", monitoring, s.showNodeMemory},
		{"GET /api/version", management, showVersion},
		{"GET /api/feature-flags", management, listFeatureFlags},

		{"GET /api/healthchecks/node", management, s.checkReady},
		{"GET /api/aliveness-test/{vhost}", management, inVHost(checkVHost)},
		{"GET /api/health/checks/alarms", management, s.checkAlarms},
		{"GET /api/health/checks/local-alarms", management, s.checkAlarms},
		{"GET /api/health/checks/virtual-hosts", management, s.checkReady},
		{"GET /api/health/checks/is-in-service", management, s.checkReady},
		{"GET /api/health/checks/ready-to-serve-clients", management, s.checkReady},
		{"GET /api/health/checks/below-node-connection-limit", management, s.checkReady},
		{"GET /api/health/checks/metadata-store/initialized", management, s.checkReady},
		{"GET /api/health/checks/metadata-store/initialized/with-data", management, s.checkReady},
		{"GET /api/health/checks/quorum-queues-without-elected-leaders/all-vhosts", management, s.checkReady},
		{"GET /api/health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/{pattern}", management, s.checkReady},
		{"GET /api/health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}", management, s.checkReady},
		{"GET /api/health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}/pattern/{pattern}", management, s.checkReady},
		{"GET /api/health/checks/node-is-quorum-critical", management, s.checkQuorum},
		{"GET /api/health/checks/certificate-expiration/{within}/{unit}", management, s.checkCertificate},
		{"GET /api/health/checks/port-listener/{port}", management, s.checkPort},
		{"GET /api/health/checks/protocol-listener/{protocols}", management, s.checkProtocols},
	}
}

func accessRoutes() []Route {
	return append(perVHost("definitions", administrator, operating(exportDefinitions)), []Route{
		{"POST /api/definitions", administrator, operating(importDefinitions)},
		{"POST /api/definitions/{vhost}", administrator, operating(importDefinitions)},

		{"GET /api/whoami", management, whoami},
		{"POST /api/rights/{vhost}", management, operating(showRights)},
		{"GET /api/users", administrator, operating(listUsers)},
		{"GET /api/users/without-permissions", administrator, operating(listUsersWithoutPermissions)},
		{"POST /api/users/bulk-delete", administrator, operating(deleteUsers)},
		{"GET /api/users/{user}", administrator, operating(showUser)},
		{"PUT /api/users/{user}", administrator, operating(putUser)},
		{"PATCH /api/users/{user}", administrator, operating(patchUser)},
		{"DELETE /api/users/{user}", administrator, operating(deleteUser)},

		{"GET /api/vhosts", management, listing(admin.Operator.VHosts)},
		{"GET /api/vhosts/{vhost}", administrator, operating(showVHost)},
		{"PUT /api/vhosts/{vhost}", administrator, operating(putVHost)},
		{"DELETE /api/vhosts/{vhost}", administrator, operating(deleteVHost)},

		{"GET /api/permissions", administrator, operating(listPermissions)},
		{"GET /api/users/{user}/permissions", administrator, operating(listPermissions)},
		{"GET /api/vhosts/{vhost}/permissions", administrator, operating(listPermissions)},
		{"GET /api/permissions/{vhost}/{user}", administrator, operating(showPermission)},
		{"PUT /api/permissions/{vhost}/{user}", administrator, operating(putPermission)},
		{"DELETE /api/permissions/{vhost}/{user}", administrator, operating(deletePermission)},
	}...)
}

func clientRoutes() []Route {
	return append(perVHost("consumers", management, listing(admin.Operator.Consumers)), []Route{
		{"GET /api/connections", management, operating(listConnections)},
		{"GET /api/vhosts/{vhost}/connections", management, operating(listConnections)},
		{"GET /api/connections/{name}", management, operating(showConnection)},
		{"DELETE /api/connections/{name}", management, operating(closeConnections)},
		{"GET /api/connections/username/{user}", management, operating(listConnectionsOfUser)},
		{"DELETE /api/connections/username/{user}", management, operating(closeConnections)},

		{"GET /api/channels", management, listing(listChannels)},
		{"GET /api/vhosts/{vhost}/channels", management, listing(listChannels)},
		{"GET /api/connections/{name}/channels", management, operating(listChannelsOfConnection)},
		{"GET /api/channels/{name}", management, operating(showChannel)},
	}...)
}

func topologyRoutes() []Route {
	routes := []Route{
		{"GET /api/queues/detailed", management, listing(detailedQueues)},
		{"GET /api/queues/{vhost}/{queue}", management, operating(showQueue)},
		{"PUT /api/queues/{vhost}/{queue}", management, inVHost(declareQueue)},
		{"DELETE /api/queues/{vhost}/{queue}", management, inVHost(deleteQueue)},
		{"GET /api/queues/{vhost}/{queue}/bindings", management, bindingList(bindingsTo)},
		{"GET /api/queues/{vhost}/{queue}/uses", management, operating(listUses)},

		{"GET /api/exchanges/{vhost}/{exchange}", management, operating(showExchange)},
		{"PUT /api/exchanges/{vhost}/{exchange}", management, inVHost(declareExchange)},
		{"DELETE /api/exchanges/{vhost}/{exchange}", management, inVHost(deleteExchange)},
		{"GET /api/exchanges/{vhost}/{source}/bindings/source", management, bindingList(bindingsFrom)},
		{"GET /api/exchanges/{vhost}/{exchange}/bindings/destination", management, bindingList(bindingsTo)},
		{"GET /api/exchanges/{vhost}/{exchange}/uses", management, operating(listUses)},
		{"POST /api/exchanges/{vhost}/{exchange}/explain", management, inVHost(explain)},
		{"GET /api/routing/{vhost}", management, operating(showMap)},

		{"GET /api/policies/{vhost}/{name}", management, operating(policies.show)},
		{"PUT /api/policies/{vhost}/{name}", policymaker, operating(policies.put)},
		{"DELETE /api/policies/{vhost}/{name}", policymaker, operating(policies.delete)},
		{"POST /api/policies/{vhost}/{name}/preview", policymaker, operating(policies.preview)},
		{"POST /api/policies/{vhost}/{name}/preview-delete", policymaker, operating(policies.previewDeletion)},
	}
	for _, path := range [...]string{"/api/bindings/{vhost}/e/{source}/q/{queue}", "/api/bindings/{vhost}/e/{source}/e/{exchange}"} {
		routes = append(routes, []Route{
			{"GET " + path, management, bindingList(bindingsBetween)},
			{"POST " + path, management, inVHost(addBinding)},
			{"GET " + path + "/{key}", management, operating(showBinding)},
			{"DELETE " + path + "/{key}", management, inVHost(deleteBinding)},
		}...)
	}
	return slices.Concat(routes,
		perVHost("queues", management, listing(admin.Operator.Queues)),
		perVHost("exchanges", management, listing(admin.Operator.Exchanges)),
		perVHost("bindings", management, bindingList(allBindings)),
		perVHost("policies", management, listing(admin.Operator.Policies)))
}

// The routes for anyone are those that applications use, whose users have no tag.
func messageRoutes() []Route {
	return append(perVHost("journals", management, listing(admin.Operator.Journals)), []Route{
		{"POST /api/exchanges/{vhost}/{exchange}/publish", management, inVHost(publish)},
		{"POST /api/queues/{vhost}/{queue}/get", management, inVHost(getMessages)},
		{"DELETE /api/queues/{vhost}/{queue}/contents", management, inVHost(purgeQueue)},

		{"POST /api/blobs/{vhost}", anyone, inVHost(uploadBlob)},
		{"PUT /api/blobs/{vhost}/{claim}", anyone, inVHost(adoptBlob)},
		{"GET /api/blobs/{vhost}/{claim}", anyone, inVHost(downloadBlob)},
		{"DELETE /api/blobs/{vhost}/{claim}", anyone, inVHost(withdrawBlob)},

		{"GET /api/queues/{vhost}/{queue}/groups", anyone, inVHost(listGroups)},
		{"GET /api/queues/{vhost}/{queue}/offsets", anyone, inVHost(showStream)},
		{"GET /api/queues/{vhost}/{queue}/messages", anyone, inVHost(browseQueue)},
		{"GET /api/queues/{vhost}/{queue}/messages/count", anyone, inVHost(countMessages)},
		{"GET /api/queues/{vhost}/{queue}/messages/{ref}", anyone, inVHost(showMessage)},
		{"DELETE /api/queues/{vhost}/{queue}/messages/{ref}", anyone, inVHost(deleteMessage)},
		{"POST /api/queues/{vhost}/{queue}/messages/delete", anyone, inVHost(deleteMessages)},
		{"POST /api/queues/{vhost}/{queue}/redrive", anyone, inVHost(redriveMessages)},
		{"POST /api/queues/{vhost}/{queue}/reschedule", anyone, inVHost(rescheduleMessages)},

		{"GET /api/journals/{vhost}/{queue}", anyone, inVHost(peekJournal)},
		{"DELETE /api/journals/{vhost}/{queue}", anyone, inVHost(purgeJournal)},
		{"GET /api/journals/{vhost}/{queue}/{id}", anyone, inVHost(showEntry)},
		{"POST /api/journals/{vhost}/{queue}/replay", anyone, inVHost(replayEntries)},
		{"GET /api/journals/{vhost}/{queue}/cursors", anyone, inVHost(listCursors)},
		{"DELETE /api/journals/{vhost}/{queue}/cursors/{cursor}", anyone, inVHost(deleteCursor)},
	}...)
}
