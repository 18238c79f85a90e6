// SPDX-License-Identifier: GPL-2.0
// See lambdas.cpp.
#include <amrdma.hpp>

static int twin(amrdma_peer *peer)
{
	return amrdma::invoke(peer, [] { return 2; }).error;
}

int call_twin_elsewhere(amrdma_peer *peer)
{
	return twin(peer);
}
