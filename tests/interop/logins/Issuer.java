package issuer;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;

/** Spring's authorization server. Its clients and its user come from properties. */
@SpringBootApplication
public class Issuer {

    public static void main(String[] args) {
        SpringApplication.run(Issuer.class, args);
    }
}
