package sample;

import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.web.SecurityFilterChain;

/** Makes the Spring sample a resource server, which takes the JWTs of one issuer. */
@Configuration
class Protection {

    @Bean
    SecurityFilterChain chain(HttpSecurity http, @Value("${spring.security.oauth2.resourceserver.jwt.issuer-uri}") String issuer) {
        return http.authorizeHttpRequests(requests -> requests.anyRequest().hasAuthority("SCOPE_tools"))
                .csrf(csrf -> csrf.disable())
                .oauth2ResourceServer(server -> server.jwt(Customizer.withDefaults())
                        .protectedResourceMetadata(metadata -> metadata.protectedResourceMetadataCustomizer(
                                document -> document.authorizationServer(issuer).scope("tools"))))
                .build();
    }
}
